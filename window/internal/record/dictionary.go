package record

// dictionary primes deflate with what nearly every window says, which is what
// keeps an idle record small. It is part of the format: a change to one byte
// makes every stored record unreadable, and so needs a new Version.
const dictionary = `{"sandbox":{"id":"","tier":"container","cpus":2},"stream":"","seq":1,"parent":"","nonce":"","totals":{"wall":`
