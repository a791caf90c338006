// Package version holds the version of the running binary.
package version

// Version is set by the linker when a package is built.
var Version = "devel"
