package decode

import "iter"

// signal names the three levels of lists that every OTLP request has.
type signal struct{ request, resource, scope schema }

func newSignal(resources, scopes, entries string) signal {
	return signal{schema{1: resources}, schema{1: "resource", 2: scopes}, schema{1: "scope", 2: entries}}
}

var (
	resourceSchema = schema{1: "attributes"}
	scopeSchema    = schema{1: "name"}
	keyValueSchema = schema{1: "key", 2: "value", 3: "keyStrindex"}
	anyValueSchema = schema{1: "stringValue", 3: "intValue", 7: "bytesValue", 8: "stringValueStrindex"}
)

// ownScope is that of all that an agent derives from its windows.
const ownScope = "sandprof"

// list yields the elements of the list that is the last field of a schema.
func (v value) list(s schema) iter.Seq[value] {
	return func(yield func(value) bool) {
		for c := v.cursor(); c.next(s); {
			if c.field.name == s[len(s)-1] && (!v.d.enter() || !yield(c.field)) {
				return
			}
		}
	}
}

// foreign yields the entries of one resource, but for an agent's own.
func (s signal) foreign(resource value) iter.Seq[value] {
	return func(yield func(value) bool) {
		for scope := range resource.list(s.resource) {
			own := string(scope.get(s.scope, "scope").get(scopeSchema, "name").raw()) == ownScope
			for entry := range scope.list(s.scope) {
				if !own && !yield(entry) {
					return
				}
			}
		}
	}
}
