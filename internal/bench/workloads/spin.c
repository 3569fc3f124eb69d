/* spin ROUNDS: computes under 20 calls. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static unsigned long multiply(unsigned long x) {
	for (int i = 0; i < 1000000; i++) x = x * 6364136223846793005UL + (x >> 33);
	return x;
}

__attribute__((noinline)) static unsigned long descend(int depth, unsigned long x) {
	volatile unsigned long kept = depth ? descend(depth - 1, x) : multiply(x);
	return kept;
}

int main(int argc, char **argv) {
	unsigned long x = 1;
	for (long rounds = argc > 1 ? atol(argv[1]) : 0; rounds > 0; rounds--) x = descend(20, x);
	printf("%lu\n", x);
}
