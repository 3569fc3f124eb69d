#!/bin/sh
# Has CRIU save a profiled job, agent and all, and restore it twice. Each part of the job prints its own CPU time.
cat >job <<'JOB'
spin() { i=0; while [ $i -lt "$1" ]; do i=$((i + 1)); done; }
# Ticks of the shell and its children, which start again from zero at a restore.
ticks() { read -r stat </proc/$$/stat; set -- $stat; echo $((${14} + ${15} + ${16} + ${17})); }
sandprof-agent mark begin tool job
spin 30000
sandprof-agent mark event checkpoint
echo "truth past $(ticks)" >>truth
# Without CPU, or the agent would open perf events again if CRIU is slow to start.
while [ ! -e orders ]; do read -r -t 1 <>silence; done
read -r name count <orders
spin "$count"
echo "truth $name $(ticks)" >>truth
JOB
mkfifo silence
setsid sandprof-agent run --id criu --out out -- sh job </dev/null >/dev/null 2>&1 &
job=$!
while [ ! -s truth ]; do sleep 0.2; done
sleep 1
mkdir image
criu dump -t $job -D image -o log || { grep Error image/log | tail -3; exit 1; }
wait
for orders in "left 20000" "right 60000"; do
	echo "$orders" >orders
	criu restore -D image -o log || grep Error image/log | head -5
done
cat truth
echo "profile $(tar -c out | base64 | tr -d '\n')"
