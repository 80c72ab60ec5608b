//go:build !faults

package clock

const machineSkew = 0
