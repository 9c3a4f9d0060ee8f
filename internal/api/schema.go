package api

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
)

// schemaName tells apart the types that have the same name in different packages.
func schemaName(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[incident.Rule]():
		return "ProposedRule"
	case reflect.TypeFor[defend.Status]():
		return "DefenceStatus"
	}
	return huma.DefaultSchemaNamer(t, hint)
}
