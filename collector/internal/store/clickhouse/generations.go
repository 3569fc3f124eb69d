package clickhouse

// generations is a map that forgets what has not been put for a while. Its zero value is empty.
type generations[K comparable, V any] struct {
	young, old map[K]V
	weight     int
}

func (g *generations[K, V]) get(key K) (V, bool) {
	value, found := g.young[key]
	if !found {
		value, found = g.old[key]
	}
	return value, found
}

// put keeps the weight of each generation within most.
func (g *generations[K, V]) put(key K, value V, weight, most int) {
	if g.young == nil || g.weight >= most {
		g.young, g.old, g.weight = map[K]V{}, g.young, 0
	}
	g.young[key], g.weight = value, g.weight+weight
}
