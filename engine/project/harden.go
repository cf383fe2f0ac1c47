package project

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"

	"vanzik.dev/mcp-gateway/schema"
)

// hardener notes what an expression reads, and rewrites the operators that
// expr lets answer false about a value they cannot judge. Without it, a deny
// for args.force == true would let "true" through, which many servers coerce.
type hardener struct {
	*usage
	kind                exprKind
	argsUses, argsKeyed int
	err                 error
}

func (h *hardener) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		h.identifier(n.Value)
	case *ast.MemberNode:
		if h.member(n.Node, n.Property) {
			h.argsKeyed++
		}
	case *ast.BuiltinNode:
		if n.Name == "get" && len(n.Arguments) == 2 {
			h.member(n.Arguments[0], n.Arguments[1])
		}
	case *ast.BinaryNode:
		h.operator(node, n)
	case *ast.CallNode:
		h.call(n)
	}
}

func (h *hardener) identifier(name string) {
	switch name {
	case "args":
		h.argsUses++
	case "$env":
		h.allArgs, h.subject = true, true
	case "scope", "action", "path", "url", "domain", "command", "recursive":
		h.subject, h.fields = true, append(h.fields, name)
		if h.kind != exprCondition {
			h.err = fmt.Errorf("%s is known only to rules; write args.%[1]s for an argument", name)
		}
	}
}

// member notes a read of object[property], and reports whether it is a named argument.
func (h *hardener) member(object, property ast.Node) bool {
	name, ok := property.(*ast.StringNode)
	if !ok {
		return false
	}
	id, ok := object.(*ast.IdentifierNode)
	list := &h.names
	if ok = ok && id.Value == "args"; ok {
		list = &h.keys
	}
	if !slices.Contains(*list, name.Value) {
		*list = append(*list, name.Value)
	}
	return ok
}

func callNode(name string, arguments ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
}

func (h *hardener) operator(node *ast.Node, n *ast.BinaryNode) {
	_, leftNil := n.Left.(*ast.NilNode)
	_, rightNil := n.Right.(*ast.NilNode)
	switch n.Operator {
	case "startsWith", "endsWith", "contains", "matches":
		for _, side := range []*ast.Node{&n.Left, &n.Right} {
			if _, literal := (*side).(*ast.StringNode); !literal {
				ast.Patch(side, callNode("$text", *side, &ast.StringNode{Value: (*side).String()}))
			}
		}
	case "==":
		if !leftNil && !rightNil {
			ast.Patch(node, callNode("$equal", n.Left, n.Right))
		}
	case "!=":
		if !leftNil && !rightNil {
			ast.Patch(node, &ast.UnaryNode{Operator: "!", Node: callNode("$equal", n.Left, n.Right)})
		}
	case "in":
		if h.member(n.Right, n.Left) {
			h.argsKeyed++
		}
		ast.Patch(node, callNode("$in", n.Left, n.Right, &ast.StringNode{Value: n.Right.String()}))
	}
}

func (h *hardener) call(n *ast.CallNode) {
	callee, ok := n.Callee.(*ast.IdentifierNode)
	if !ok {
		return
	}
	windowAt, usage := 0, "flagged() or flagged('10m')"
	switch callee.Value {
	case "ask":
		if h.kind != exprValue {
			h.err = errors.New("ask() stands only for a projection's path, url, domain or command")
		}
		return
	case "prior":
		windowAt, usage = 1, "prior('ns:tool') or prior('ns:tool', '10m')"
	case "flagged":
	default:
		return
	}
	h.history = true
	switch count := len(n.Arguments); {
	case h.kind != exprCondition:
		h.err = fmt.Errorf("%s() is known only to rules", callee.Value)
	case count < windowAt || count > windowAt+1:
		h.err = errors.New("write " + usage)
	case count == windowAt:
		n.Arguments = append(n.Arguments, &ast.StringNode{Value: "0s"})
	default:
		switch window := n.Arguments[windowAt].(type) {
		case *ast.StringNode:
			if _, err := windowOf(window.Value); err != nil {
				h.err = err
			}
		case *ast.IntegerNode:
			h.err = errors.New("the window needs a unit: write " + usage)
		}
	}
	n.Callee = &ast.IdentifierNode{Value: "$" + callee.Value}
	n.Arguments = append(n.Arguments, &ast.IdentifierNode{Value: "$history"})
}

func functions() []expr.Option {
	return []expr.Option{
		expr.Function("$text", requireText),
		expr.Function("$equal", strictEqual),
		expr.Function("$in", strictIn),
		expr.Function("$prior", prior),
		expr.Function("$flagged", flagged),
		expr.Function("ask", func(a ...any) (any, error) { return nil, askError(fmt.Sprint(a...)) }),
		expr.Function("shellJoin", shellJoin),
		expr.Function("repository", repository),
	}
}

func requireText(a ...any) (any, error) {
	switch a[0].(type) {
	case string:
		return a[0], nil
	case nil:
		return nil, fmt.Errorf("%s is missing", a[1])
	}
	return nil, fmt.Errorf("%s is %s, not a string", a[1], kindOf(a[0]))
}

// strictEqual lets a missing value differ from anything, but does not compare a string with a number.
func strictEqual(a ...any) (any, error) {
	if a[0] != nil && a[1] != nil && kindOf(a[0]) != kindOf(a[1]) {
		return nil, fmt.Errorf("it compares %s with %s", kindOf(a[0]), kindOf(a[1]))
	}
	return runtime.Equal(a[0], a[1]), nil
}

func strictIn(a ...any) (any, error) {
	needle, haystack := a[0], a[1]
	if haystack == nil {
		return nil, fmt.Errorf("%s is missing", a[2])
	}
	if list, ok := haystack.([]any); ok && needle != nil && len(list) > 0 &&
		!slices.ContainsFunc(list, func(v any) bool { return kindOf(v) == kindOf(needle) }) {
		return nil, fmt.Errorf("it looks for %s in a list that holds %s", kindOf(needle), kindOf(list[0]))
	}
	return runtime.In(needle, haystack), nil
}

func prior(a ...any) (any, error) {
	pattern, ok := a[0].(string)
	if !ok {
		return nil, errors.New("the pattern of prior() is not a string")
	}
	window, err := windowOf(a[1])
	history, known := a[2].(History)
	return err == nil && known && history.Prior(pattern, window), err
}

func flagged(a ...any) (any, error) {
	window, err := windowOf(a[0])
	history, known := a[1].(History)
	return err == nil && known && history.Flagged(window), err
}

func windowOf(value any) (time.Duration, error) {
	window, ok := value.(time.Duration)
	if text, isText := value.(string); isText {
		var err error
		window, err = schema.ParseDuration(text)
		ok = err == nil
	}
	if !ok || window < 0 {
		return 0, fmt.Errorf("%v is not a window; write one such as '90s', '10m' or '24h'", value)
	}
	return window, nil
}

// shellJoin makes one shell line of words and lists of words, for a server that takes an argument vector.
func shellJoin(a ...any) (any, error) {
	var words []string
	for _, value := range a {
		var err error
		if words, err = appendStrings(words, value); err != nil {
			return nil, fmt.Errorf("an argument of shellJoin() %s", err.Error())
		}
	}
	for i, w := range words {
		words[i] = quoteWord(w)
	}
	return strings.Join(words, " "), nil
}

// repository gives owner/name in lower case. Servers paste these into an API's URL, so it refuses
// any that could lead to another repository, and likewise the further parts of that URL that it is given.
func repository(a ...any) (any, error) {
	if len(a) < 2 {
		return nil, errors.New("write repository(args.owner, args.repo)")
	}
	var names [2]string
	for i := range names {
		name, _ := a[i].(string)
		if names[i] = strings.ToLower(name); !isASCII(name) || strings.Trim(name, ".") == "" ||
			strings.Trim(names[i], "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			return nil, unfit("the owner and the repository must each be one plain name, as in octo-org and hello-world")
		}
	}
	for _, part := range a[2:] {
		text, _ := part.(string)
		if hasDotDot(strings.NewReplacer("%2e", ".", "%2f", "/", "\t", "", "\n", "", "\r", "", "?", "/", "#", "/", " ", "/").Replace(strings.ToLower(text))) {
			return nil, unfit(Quote(text) + " has a .. segment, which could lead out of the repository")
		}
	}
	return names[0] + "/" + strings.TrimSuffix(names[1], ".git"), nil
}

// kindOf names a value's type as JSON would.
func kindOf(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt(), v.CanUint(), v.CanFloat():
		return "a number"
	case v.Kind() == reflect.Slice:
		return "a list"
	}
	return "an object"
}
