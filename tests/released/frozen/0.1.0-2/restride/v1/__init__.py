"""The contract, as protoc generates it."""
