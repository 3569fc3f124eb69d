package tree

import "strings"

// anyFolder stands for a folder whose name differs between the two sides of a diff.
const anyFolder = "*"

// movedFiles finds the files that both trees have under different generated folders,
// as two runs in temporary directories do. It returns their shared names by path.
func movedFiles(base, current *Node) map[string]string {
	const inBase, inCurrent, inBoth = 1, 2, 3
	sidesOf := map[string]int{}
	for side, root := range map[int]*Node{inBase: base, inCurrent: current} {
		for _, node := range root.Walk() {
			sidesOf[node.Frame.File] |= side
		}
	}

	alike, sidesOfShape := map[string][]string{}, map[string]int{}
	for path, sides := range sidesOf {
		if sides != inBoth {
			shape := maskFolders(path, func(_ int, folder string) bool { return looksGenerated(folder) })
			alike[shape] = append(alike[shape], path)
			sidesOfShape[shape] |= sides
		}
	}

	shared := map[string]string{}
	for shape, paths := range alike {
		if sidesOfShape[shape] != inBoth {
			continue
		}
		name := paths[0]
		for _, path := range paths[1:] {
			folders := strings.Split(path, "/")
			name = maskFolders(name, func(level int, folder string) bool { return folder != folders[level] })
		}
		for _, path := range paths {
			shared[path] = name
		}
	}
	return shared
}

func looksGenerated(folder string) bool {
	return strings.HasPrefix(folder, "tmp") || strings.ContainsAny(folder, "0123456789")
}

func maskFolders(path string, varies func(level int, folder string) bool) string {
	parts := strings.Split(path, "/")
	for level, folder := range parts[:len(parts)-1] {
		if varies(level, folder) {
			parts[level] = anyFolder
		}
	}
	return strings.Join(parts, "/")
}
