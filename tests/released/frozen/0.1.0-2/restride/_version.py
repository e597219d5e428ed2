"""The version of the whole project. CMake and both wheels read it from here."""

__version__ = "0.1.0"
