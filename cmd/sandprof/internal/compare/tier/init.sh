#!/bin/busybox sh
# The microVM's first process. /job sets modules and shared, and defines job.
. /job
b=/bin/busybox
set -e
$b mount -t devtmpfs dev /dev
for module in $modules; do $b insmod "/$module.ko"; done
if [ "$shared" ]; then
	$b mount -t virtiofs host /host
	$b mount -t proc proc /host/proc
	$b mount -t sysfs sys /host/sys
	$b mount -t devtmpfs dev /host/dev
	$b cp -a /devices/. /dev
	$b mount -t devpts devpts /host/dev/pts
	$b mount -t tmpfs shm /host/dev/shm
	$b ip link set lo up
	# In a mere chroot, the job could make no user namespace.
	cd /host
	$b mount --move . /
fi
tries=0
# A port's file is there a moment before it can be opened.
until set -- /dev/vport*p[12] && [ $# = 2 ] && { command exec 4>"$2" 3<>"$1"; } 2>/dev/null; do
	exec 4>&-
	[ $((tries += 1)) -lt 500 ] || { echo 'the kernel has no virtio console on virtio-mmio'; exit 1; }
	$b usleep 10000
done
set +e
# A port can be opened only once, so the job gets pipes, which /dev/stdout can open again.
{ job <&3 2>&1 >&5 3>&- 4>&- 5>&- | $b cat >&4; } 5>&1 | $b cat >&3
$b reboot -f
