// Package compat tests the two promises of docs/compatibility.md: that nothing leaves
// the public surface, and that what an earlier release stored still opens whole.
package compat
