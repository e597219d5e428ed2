// Stands in for go.mod where Go is too old to fetch a newer toolchain, as on Debian 12:
// GOFLAGS=-modfile=go1.19.mod. These releases get no more fixes, so do not ship them.
module example.com/restride

go 1.19

require (
	google.golang.org/grpc v1.64.1
	google.golang.org/protobuf v1.34.1
)

require (
	golang.org/x/net v0.26.0 // indirect
	golang.org/x/sys v0.21.0 // indirect
	golang.org/x/text v0.16.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20240318140521-94a12d6c2237 // indirect
)
