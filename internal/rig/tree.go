package rig

import "github.com/prometheus/procfs"

// Tree returns a process and its living descendants, parents first.
func Tree(pid int) []int {
	children := map[int][]int{}
	processes, _ := procfs.AllProcs() // Without /proc the process stands alone.
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	tree := []int{pid}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	return tree
}
