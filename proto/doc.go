// Package seawallv1 is the schema of Seawall's control plane and stored formats,
// generated from the files in seawall/v1. Later releases only add to it.
package seawallv1
