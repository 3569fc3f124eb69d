// Package e2e tests the built binaries from outside: natively, under runc and under runsc.
//
// A workload measures its own ground truth, in the same sandbox and the same
// run as the agent, so a noisy machine moves both figures together.
package e2e
