// Package release names the build.
package release

// Name is set by the linker; see the Makefile.
var Name = "development"
