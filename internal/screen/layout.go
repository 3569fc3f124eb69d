package screen

import (
	"math"
	"strings"
)

// Column describes one column of a table.
type Column struct {
	Title string
	// Least and Most bound its width. A Most of 0 is no bound.
	Least, Most int
	Right       bool
}

// Table lays rows out under their titles. It leaves out a column with nothing in it.
func Table(columns []Column, rows [][]string) []string {
	lines := make([]string, 1+len(rows))
	for i, column := range columns {
		cells := []string{column.Title}
		width, used := max(column.Least, Width(column.Title)), false
		for _, row := range rows {
			cell := Safe(row[i])
			if column.Most > 0 {
				cell = Clip(cell, column.Most)
			}
			cells = append(cells, cell)
			width, used = max(width, Width(cell)), used || cell != ""
		}
		for line, cell := range cells {
			switch padding := strings.Repeat(" ", width-Width(cell)); {
			case !used:
			case column.Right:
				lines[line] += padding + cell + "  "
			default:
				lines[line] += cell + padding + "  "
			}
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

// Sparkline draws each value as a column whose full height is top. Nothing draws as a dot.
func Sparkline(values []float64, top float64) string {
	heights := []rune("·▁▂▃▄▅▆▇█")
	line := make([]rune, len(values))
	for i, value := range values {
		height := 0
		if value > 0 {
			height = max(scale(value/top, len(heights)-1), 1)
		}
		line[i] = heights[height]
	}
	return string(line)
}

// Bar draws a share of 1, in eighths of a column, as a part of columns.
func Bar(share float64, columns int) string {
	eighths := scale(share, 8*columns)
	bar := strings.Repeat("█", eighths/8)
	if eighths%8 > 0 {
		bar += string([]rune("▏▎▍▌▋▊▉")[eighths%8-1])
	}
	return bar
}

func scale(share float64, steps int) int {
	if share > 0 {
		return int(math.Round(min(share, 1) * float64(steps)))
	}
	return 0
}

// ShortPaths returns the shortest ending of each path that tells it from the
// others. It keeps the last folder, since names like __init__.py say nothing alone.
func ShortPaths(paths []string) map[string]string {
	short := make(map[string]string, len(paths))
	for _, path := range paths {
		parts := strings.Split(path, "/")
		keep := min(2, len(parts))
		ending := func() string { return strings.Join(parts[len(parts)-keep:], "/") }
		for _, other := range paths {
			for other != path && keep < len(parts) && strings.HasSuffix("/"+other, "/"+ending()) {
				keep++
			}
		}
		short[path] = ending()
	}
	return short
}
