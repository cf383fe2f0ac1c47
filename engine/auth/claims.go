package auth

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"vanzik.dev/mcp-gateway/schema"
)

// maxSubjectBytes is OpenID Connect's limit on sub.
const maxSubjectBytes = 255

// claims is a verified token's payload.
type claims map[string]any

// group is a principal that is selected by claims.
type group struct {
	name      string
	principal *schema.Principal
	program   *vm.Program
}

func compileGroup(name string, principal *schema.Principal, diags *schema.Diagnostics) group {
	env := map[string]any{"claims": map[string]any{}}
	program, err := expr.Compile(principal.Claims.Value, expr.Env(env), expr.AllowUndefinedVariables(), expr.AsBool())
	if err != nil {
		diags.Errorf(principal.Claims.Pos, `principals.%s.claims: %s; write a condition such as "'staff' in claims.groups"`, name, firstLine(err))
	}
	return group{name, principal, program}
}

// firstLine drops the excerpt of source that expr appends to its errors.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// identify returns the caller that a verified token stands for.
func (rs *resourceServer) identify(c claims) (*schema.Caller, *Denied) {
	if _, bound := c["cnf"]; bound {
		return nil, rs.challenge.invalidToken("the token is bound to a key, and only bearer tokens are accepted")
	}
	subject, _ := c[rs.subjectClaim].(string)
	if subject == "" || len(subject) > maxSubjectBytes || strings.ContainsFunc(subject, unicode.IsControl) {
		return nil, rs.challenge.invalidToken(fmt.Sprintf("the token's %s claim must be a line of 1 to %d bytes", rs.subjectClaim, maxSubjectBytes))
	}
	granted := c.scopes()
	for _, scope := range rs.scopes {
		if !slices.Contains(granted, scope) {
			return nil, &Denied{Status: http.StatusForbidden, Challenge: rs.challenge.header("insufficient_scope"), Reason: "the token lacks the scope " + scope}
		}
	}
	if rs.reserved[subject] {
		return nil, &Denied{Status: http.StatusForbidden, Reason: "the token's subject is also the name of a principal; ask the operator to rename that principal"}
	}
	if verified := c["email_verified"]; rs.subjectClaim == "email" && (verified == false || verified == "false") {
		return nil, &Denied{Status: http.StatusForbidden, Reason: "the token's email address is not verified"}
	}
	return rs.match(subject, c)
}

func (rs *resourceServer) match(subject string, c claims) (*schema.Caller, *Denied) {
	env := maps.Clone(map[string]any(c))
	env["claims"] = map[string]any(c)
	caller := &schema.Caller{ID: subject}
	for _, g := range rs.groups {
		matched, err := expr.Run(g.program, env)
		if err != nil {
			// Counting it as a match could grant that principal's allows, and as none would shed its denies.
			return nil, &Denied{
				Status: http.StatusForbidden,
				Reason: "a principal's claims expression fails on this token; the gateway's log says which",
				Cause:  fmt.Errorf("%s: principals.%s.claims: %s; use ?. and ?? for claims that some tokens lack", g.principal.Claims.Pos, g.name, firstLine(err)),
			}
		}
		if matched == true {
			caller.Names = append(caller.Names, g.name)
			caller.Admin = caller.Admin || g.principal.Admin
			caller.SelfApprove = caller.SelfApprove || g.principal.SelfApprove
		}
	}
	if caller.Names == nil {
		return nil, &Denied{Status: http.StatusForbidden, Reason: "the token's claims match no principal"}
	}
	return caller, nil
}

// scopes reads scope (RFC 9068) and scp, which issuers send as a string of words or as a list.
func (c claims) scopes() []string {
	var granted []string
	for _, name := range []string{"scope", "scp"} {
		switch value := c[name].(type) {
		case string:
			granted = append(granted, strings.Fields(value)...)
		case []any:
			for _, item := range value {
				if scope, ok := item.(string); ok {
					granted = append(granted, scope)
				}
			}
		}
	}
	return granted
}
