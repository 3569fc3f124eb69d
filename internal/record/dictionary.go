package record

// dictionary primes deflate with what nearly every window says, which is what
// keeps an idle record small. The commonest text is last, where it is cheapest
// to refer to. It is part of the format: a change to one byte makes every stored
// record unreadable, and so needs a new Version.
const dictionary = "" +
	// Names in stacks, and what every profile begins and ends with.
	"<frozen importlib._bootstrap_external><frozen importlib._bootstrap><frozen runpy>_find_and_load_unlocked" +
	"_call_with_frames_removed_run_module_as_mainexec_module<module>/usr/local/lib/python3.1/site-packages/__init__.py" +
	"[truncated][native][torn]2\r[not sampled]" +
	"\n\x04\b\x01\x10\x02\n\x04\b\x03\x10\x04\x12\n\n\x02\x01\x02\x12\x04\x00" +
	"\"\x06\b\x01\"\x02\b\x01\"\x06\b\x02\"\x02\b\x02*\x04\b\x01\x10\x05*\x04\b\x02\x10\x06" +
	"2\x002\asamples2\x05count2\x03cpu2\vnanoseconds2\v[no stacks]2\x05sleepZ\x04\b\x03\x10\x04p\x03" +

	// Fields that few windows have.
	`"evicted":{"windows":"damaged":"files":["dropped":{"file":"stdout":"tool_calls":[{"i":` +
	`"oom_kills":[{"at":"count":1,"program":"age":"stack":[{"function":"","file":"","line":` +
	`,"level":1,"merged":2,"parent":"","tip":"","after_break":true,"last":true,"totals":,"paused":,"unobserved":` +
	`"tier":"microvm","provider":"","labels":{"tier":"none","cpus":4},"stream":""tier":"gvisor","cpus":8},"stream":"` +
	`"[other programs]":{"cpu":},"[unseen children of bash]":{"cpu":,"processes":1,"peak_rss":` +
	`,"samples":,"torn":,"throttled":,"stack_sources":{"python3":"CPython 3.12, read from memory"}}` +
	`}],"lifetimes":[{"i":}],"idle_gaps":[{"i":}],"exit":{"program":"sh","code":0},"agent":{"cpu":"signal":` +
	`"transfers":{"disk":{"in":,"out":},"calls":{"in":,"out":},"network":{"in":,"out":` +

	// Marks and allocations.
	`"allocations":[{"program":"python3","stack":[{"function":"<module>","file":"}],"gained":,"lost":,"rises":1,"falls":1},` +
	`"checkpoints":"incremental"{"kind":"checkpoint","name":{"kind":"ready","name":"ready"{"kind":"phase","name":"{"kind":"wait","name":"` +
	`"marks":{"activities":[{"kind":"install","name":"pip install"{"kind":"tool","name":"","calls":1,"unclosed":1,"wall":,"cpu":,"nested":,"shared":` +
	`,"peak_rss":,"tmpfs":,"course":[{"calls":1,"kept":,"freed":,"shared_kept":,"shared_freed":},{"calls":1}],"histograms":{"wall":[{"i":}],"cpu":[{"i":}],"rise":[{"i":` +
	`}],"kept":[{"i":0,"n":1}]}},{"kind":"step","name":"}],"spans":[{"kind":"step","name":"","offset":,"wall":,"calls":1}],"refused":,"folded":` +

	`"caller":"00-","calls":[{"kind":"tool","name":"","span":"00--01","parent":"00--01","end":,"wall":,"cpu":,"peak_rss":,"kept":}],"untraced":` +
	`"tier":"microvm","runtime":"firecracker","provider":"e2b""tier":"gvisor","runtime":"runsc""tier":"container","runtime":"runc""otlp":` +

	// The notes that a sandbox repeats in every window.
	`{"topic":"stacks","program":"","reason":"` +
	`{"topic":"heap","program":"","reason":"its smaps may not be read, so PSS and heap leave it out; run the agent as its user"},` +
	`{"topic":"heap","reason":"the workload was gone before its smaps could be read"},` +
	`{"topic":"live_heap","program":"node","reason":"its allocator is unknown; only pymalloc and glibc's malloc can be read"},` +
	`{"topic":"disk","reason":"the workload's io files are missing or may not be read"},` +
	`{"topic":"network","reason":"/proc/net/dev cannot be read"}]}` +
	`,"notes":[{"topic":"sandbox_memory","reason":"no memory cgroup is visible, and meminfo is the host's; mount /sys/fs/cgroup"},` +
	`,"notes":[{"topic":"pss","reason":"gVisor does not tell which pages are shared; use sandbox memory"},` +
	`{"topic":"oom","reason":"this sandbox shows no count of out-of-memory kills"},` +
	`{"topic":"disk","reason":"gVisor counts only read and write calls, and loses a process's last second of them"}]}` +

	// An idle window, with each source of sandbox memory.
	`},"sandbox":{"source":"meminfo","peak":},"working_set":{"source":"meminfo","peak":},"cache":{"source":"meminfo","peak":` +
	`},"tmpfs":{"source":"meminfo","peak":0,"last":0}},"transfers":{"calls":{},"network":{}},"histograms":{"cpu_per_second":[{"i":0,"n":` +
	`},"sandbox":{"source":"cgroup v1","peak":},"working_set":{"source":"cgroup v1","peak":},"cache":{"source":"cgroup v1","peak":` +
	`},"tmpfs":{"source":"cgroup v1","peak":0,"last":0},"limit":` +
	`{"sandbox":{"id":"","tier":"container","cpus":2},"stream":"","seq":0,"nonce":"","seq":1,"parent":"","nonce":"` +
	`","totals":{"wall":,"cpu":,"agent_cpu":0000000},"start":1,"wall":60000,"idle":,"programs":{"sleep":{"cpu":0,"peak_rss":` +
	`}},"memory":{"rss":{"source":"stat","peak":,"peak_program":"python3","last":,"peak_program":"sleep","last":,"byte_seconds":` +
	`},"pss":{"source":"smaps","peak":},"heap":{"source":"smaps","peak":},"classes":{"heap":,"anonymous":,"file":,"shared":,"stack":` +
	`},"live":{"source":"allocators","peak":},"allocators":[{"program":"python3","name":"pymalloc","held":,"live":},` +
	`{"program":"python3","name":"glibc malloc","held":}],"sandbox":{"source":"cgroup v2","peak":},"working_set":{"source":"cgroup v2","peak":},"cache":{"source":"cgroup v2","peak":` +
	`},"tmpfs":{"source":"cgroup v2","peak":0,"last":0},"machine":},"transfers":{"disk":{},"calls":{},"network":{}},` +
	`"histograms":{"cpu_per_second":[{"i":0,"n":60}],"rss_per_second":[{"i":,"n":60,"sum":}],"sandbox_per_second":[{"i":1,"n":1,"sum":},{"i":1` +
	`}],"timeline":[{"wall":,"idle":,"rss":,"pss":,"heap":,"sandbox":,"live":,"cache":,"tmpfs":,"heap_low":,"live_low":,"busy_wait":},{"wall":` +
	`}],"waiting":{"rss_byte_seconds":,"sandbox_byte_seconds":},"agent":{"cpu":,"peak_anonymous":`
