/* Blocks two calls deep, in a build without frame pointers. */
#include <poll.h>
#include <time.h>

__attribute__((noinline)) int await_reply(void) { return poll(0, 0, 3000) + 1; }

__attribute__((noinline)) int handle_request(void) { return await_reply() - 1; }

int main(void) {
	while (clock() < CLOCKS_PER_SEC / 20) {
	}
	return handle_request() != 0;
}
