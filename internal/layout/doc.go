// Package layout has the tests of the tree itself: which way imports run, and that the manual's links lead somewhere.
package layout
