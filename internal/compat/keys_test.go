package compat

import (
	"cmp"
	"go/types"
	"reflect"
	"strings"
	"testing"
)

// documents names the type of each kind of JSON that sandprof writes.
var documents = map[string]string{
	"report":    "report.Report",
	"window":    "window.Window",
	"doctor":    "agent.diagnosis",
	"compare":   "cmd/sandprof/internal/compare.Result",
	"load":      "cmd/sandprof.loadOutput",
	"sandboxes": "collector/internal/api.sandboxPage",
	"cards":     "collector/internal/api.cardList",
	"changes":   "collector/internal/api.change",
	"failure":   "collector/internal/api.failure",
	"fleet":     "collector/internal/fleet.Overview",
	"job":       "internal/job.Answer",
	"windows":   "window.Stored",
}

func TestSurfaceOfJSON(t *testing.T) {
	all := loadPackages(t)
	var found keys
	for name, qualified := range documents {
		found.walk(name, all.lookUp(t, qualified), "")
	}
	listing("json").check(t, found)
}

// keys has a line for each key, with its kind and whether it may be absent, and one for each value that a word may have.
type keys []string

func (k *keys) walk(path string, of types.Type, absent string) {
	kind := "object"
	switch under := of.Underlying().(type) {
	case *types.Pointer:
		k.walk(path, under.Elem(), absent)
		return
	case *types.Basic:
		kind = map[types.BasicInfo]string{types.IsBoolean: "boolean", types.IsString: "string", types.IsInteger: "integer", types.IsFloat: "number"}[under.Info()&^types.IsUnsigned]
	}
	if own := marshalsAs(of); own != "" {
		*k = append(*k, path+" "+own+absent)
		return
	}
	switch under := of.Underlying().(type) {
	case *types.Struct:
		k.fields(path, under)
	case *types.Map:
		k.words(path+" has the key", under.Key())
		k.walk(path+".*", under.Elem(), "")
	case interface{ Elem() types.Type }:
		kind = "list"
		k.walk(path+"[]", under.Elem(), "")
	}
	k.words(path+" may be", of)
	*k = append(*k, path+" "+kind+absent)
}

// marshalsAs is empty for a type that is written as its parts.
func marshalsAs(of types.Type) string {
	methods := types.NewMethodSet(types.NewPointer(of))
	switch {
	case methods.Lookup(nil, "MarshalText") != nil:
		return "string"
	case methods.Lookup(nil, "MarshalJSON") != nil:
		return "as " + types.TypeString(of, shortName)
	case types.Identical(of.Underlying(), types.NewSlice(types.Typ[types.Byte])):
		return "base64"
	}
	return ""
}

func (k *keys) fields(path string, of *types.Struct) {
	for i := range of.NumFields() {
		field := of.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(of.Tag(i)).Get("json"), ",")
		inner := field.Type()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem()
		}
		if embedded, ok := inner.Underlying().(*types.Struct); ok && field.Embedded() && name == "" {
			k.fields(path, embedded)
		} else if field.Exported() && name != "-" {
			k.walk(path+"."+cmp.Or(name, field.Name()), inner, map[bool]string{true: ", or absent"}[strings.Contains(options, "omit")])
		}
	}
}

// words lists the constants of a type of text.
func (k *keys) words(prefix string, of types.Type) {
	named, ok := of.(*types.Named)
	if !ok || !types.Identical(of.Underlying(), types.Typ[types.String]) {
		return
	}
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if constant, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(constant.Type(), of) {
			*k = append(*k, prefix+" "+constant.Val().ExactString())
		}
	}
}
