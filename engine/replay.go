package engine

import (
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/replay"
)

// Replayer returns the table as package replay uses it. It is not safe for concurrent use.
func (t *Table) Replayer() replay.Rules { return &replayer{Table: t} }

type replayer struct {
	*Table
	judgement Judgement
}

func (r *replayer) Judge(call *project.Call, history policy.History) *policy.Verdict {
	r.project(call, &r.judgement)
	r.decideLocally(call, history, &r.judgement)
	return &r.judgement.Verdict
}

func (r *replayer) Listable(call *project.Call) bool {
	return r.policy.Listable(call.Caller, call.Scope, call.ID)
}

func (r *replayer) ArgumentsRead(call *project.Call) (keys []string, all bool) {
	return r.policy.ArgumentsRead(call)
}
