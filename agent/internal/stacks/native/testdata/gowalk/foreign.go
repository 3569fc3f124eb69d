package main

// __attribute__((noinline)) int in_c(int n) { return n * n; }
import "C"

func init() { foreign = func() { C.in_c(3) } }
