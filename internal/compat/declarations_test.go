package compat

import (
	"fmt"
	"go/types"
	"strings"
	"testing"
)

func TestSurfaceOfGo(t *testing.T) {
	all, d := loadPackages(t), declarations{seen: map[*types.TypeName]bool{}}
	for _, path := range all.public {
		imported, err := all.Import(path)
		must(t, err)
		d.add("%s package", shortName(imported))
		for _, name := range imported.Scope().Names() {
			if object := imported.Scope().Lookup(name); object.Exported() {
				d.declare(object)
			}
		}
	}
	listing("go").check(t, d.lines)
}

// declarations has a line for each name, field and method. Those of an internal type count too, where a public one leads to it.
type declarations struct {
	lines []string
	seen  map[*types.TypeName]bool
}

func shortName(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) }

func (d *declarations) add(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *declarations) declare(object types.Object) {
	name := shortName(object.Pkg()) + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		d.add("%s const %s = %s", name, d.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.add("%s var %s", name, d.spell(object.Type()))
	case *types.Func:
		d.add("%s %s", name, d.spell(object.Type()))
	case *types.TypeName:
		if !d.seen[object] {
			d.seen[object] = true
			d.declareType(name, object.Type())
		}
	}
}

func (d *declarations) declareType(name string, declared types.Type) {
	if fields, ok := declared.Underlying().(*types.Struct); ok {
		d.add("%s struct", name)
		for field := range fields.Fields() {
			if field.Embedded() {
				d.add("%s embeds %s", name, d.spell(field.Type()))
			} else if field.Exported() {
				d.add("%s.%s %s", name, field.Name(), d.spell(field.Type()))
			}
		}
	} else {
		d.add("%s type %s", name, d.spell(declared.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(declared)).Methods() {
		if f := method.Obj(); f.Exported() && types.NewMethodSet(declared).Lookup(f.Pkg(), f.Name()) != nil {
			d.add("%s.%s method %s", name, f.Name(), d.spell(f.Type()))
		} else if f.Exported() {
			d.add("%s.%s pointer method %s", name, f.Name(), d.spell(f.Type()))
		}
	}
}

// spell leaves out the names of parameters, which no caller depends on. It declares the module's types that it meets.
func (d *declarations) spell(of types.Type) string {
	switch of := of.(type) {
	case *types.Signature:
		parameters, results := d.spellEach(of.Params()), d.spellEach(of.Results())
		if last := len(parameters) - 1; of.Variadic() {
			parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
		}
		return strings.TrimSpace(fmt.Sprintf("func(%s) %s", strings.Join(parameters, ", "), strings.Join(results, ", ")))
	case *types.Named:
		if p := of.Obj().Pkg(); p != nil && strings.HasPrefix(p.Path(), module) {
			d.declare(of.Obj())
		}
		for argument := range of.TypeArgs().Types() {
			d.spell(argument)
		}
	case *types.Map:
		return "map[" + d.spell(of.Key()) + "]" + d.spell(of.Elem())
	case interface{ Elem() types.Type }:
		d.spell(of.Elem())
	}
	return types.TypeString(of, shortName)
}

func (d *declarations) spellEach(tuple *types.Tuple) (spelt []string) {
	for variable := range tuple.Variables() {
		spelt = append(spelt, d.spell(variable.Type()))
	}
	return spelt
}
