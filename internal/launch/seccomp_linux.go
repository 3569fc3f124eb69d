package launch

import (
	"strings"

	"golang.org/x/sys/unix"
)

// allowedCalls are the 64-bit system calls that a Docker container may make with
// any arguments. Absent on purpose are perf_event_open, bpf, io_uring, mounts,
// namespaces, keyrings, modules, setting the clock, and what CAP_SYS_PTRACE
// unlocks: kcmp, pidfd_getfd and process_madvise.
var allowedCalls = []string{
	// Descriptors.
	`read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range dup dup2 dup3
	fcntl flock ioctl pipe pipe2 sendfile splice tee vmsplice copy_file_range readahead fadvise64 fallocate
	fsync fdatasync sync syncfs sync_file_range io_setup io_submit io_getevents io_pgetevents io_cancel io_destroy`,
	// Files.
	`open openat openat2 creat access faccessat faccessat2 stat lstat fstat newfstatat statx statfs fstatfs
	getdents getdents64 getcwd chdir fchdir chroot mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat
	readlink readlinkat unlink unlinkat rename renameat renameat2 truncate ftruncate umask name_to_handle_at
	chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat futimesat
	getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr
	removexattr lremovexattr fremovexattr`,
	// Waiting.
	`poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
	eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch fanotify_mark
	futex futex_waitv get_robust_list set_robust_list`,
	// Memory.
	`brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 mlockall munlock munlockall
	memfd_create memfd_secret membarrier remap_file_pages pkey_alloc pkey_free pkey_mprotect`,
	// Processes.
	`fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid getsid setsid
	prctl arch_prctl modify_ldt set_tid_address get_thread_area set_thread_area rseq seccomp
	landlock_create_ruleset landlock_add_rule landlock_restrict_self
	ptrace process_vm_readv process_vm_writev process_mrelease pidfd_open pidfd_send_signal
	getrlimit setrlimit prlimit64 getrusage times uname sysinfo getrandom`,
	// Identity.
	`getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid
	setgid setregid setresgid setfsgid setgroups capget capset`,
	// Scheduling.
	`sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
	sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval
	getpriority setpriority ioprio_get ioprio_set getcpu`,
	// Signals.
	`kill tkill tgkill pause sigaltstack signalfd signalfd4 restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn
	rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo`,
	// Time.
	`time gettimeofday clock_gettime clock_getres clock_nanosleep clock_adjtime adjtimex nanosleep alarm getitimer setitimer
	timer_create timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime`,
	// Sockets and other messages.
	`socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
	sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop semctl
	msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`,
}

// dockerSeccomp returns a filter with the effect of Docker's default one.
func dockerSeccomp() Object {
	const (
		namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER |
			unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP
		queryPersonality = 0xffffffff
	)
	allowIf := func(call, comparison string, firstArgument uint64) Object {
		return Object{
			"names": []string{call}, "action": "SCMP_ACT_ALLOW",
			"args": []Object{{"index": 0, "op": comparison, "value": firstArgument}},
		}
	}
	return Object{
		"defaultAction": "SCMP_ACT_ERRNO",
		"syscalls": []Object{
			{"names": strings.Fields(strings.Join(allowedCalls, " ")), "action": "SCMP_ACT_ALLOW"},
			allowIf("socket", "SCMP_CMP_NE", unix.AF_VSOCK),
			allowIf("personality", "SCMP_CMP_EQ", 0),
			allowIf("personality", "SCMP_CMP_EQ", queryPersonality),
			allowIf("clone", "SCMP_CMP_MASKED_EQ", namespaceFlags),
			// A filter cannot see clone3's flags; ENOSYS makes libc fall back to clone.
			{"names": []string{"clone3"}, "action": "SCMP_ACT_ERRNO", "errnoRet": int(unix.ENOSYS)},
		},
	}
}
