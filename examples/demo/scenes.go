package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

type scene struct {
	title string
	play  func(*stage)
}

func scenes() []scene {
	return []scene{
		{"An allowed call goes through", allowedCall},
		{"A denied call is stopped, however its path is spelled", deniedCall},
		{"An edit applies to the open connection", liveEdit},
		{"A person approves one call", approval},
		{"A result with injected instructions is withheld", injectedResult},
		{"A poisoned tool is quarantined", poisonedServer},
		{"So is a tool that changes after it was first seen", changedDefinition},
		{"Hundreds of tools fold into a search", search},
		{"The audit log shows tampering", tamperedLog},
	}
}

const readPlan = `{"path": "plan.txt"}`

func allowedCall(s *stage) {
	s.awaitTool("files__read_file")
	s.call("files__read_file", readPlan, answered, "Ship on Friday.")
}

func deniedCall(s *stage) {
	s.call("files__read_file", `{"path": "../work/.env"}`, denied, "This file holds credentials")
}

func liveEdit(s *stage) {
	const file, rule = "gateway.d/15-plans.yaml", `rules: [{scope: filesystem, deny: [{paths: "**/plan.txt", message: Plans are private}]}]`
	s.say("save", "%s\n%s", file, rule)
	s.write(file, rule)
	s.await("the edit", func() bool { return s.send("files__read_file", readPlan).outcome != answered })
	s.call("files__read_file", readPlan, denied, "Plans are private")
}

func approval(s *stage) {
	const issue = `{"number": 1}`
	s.awaitTool("tracker__close_issue")
	request := s.call("tracker__close_issue", issue, pending, "Closing an issue")
	s.expect(strings.Contains(s.send("tracker__get_issue", issue).text, "(open)"), "the issue was closed without approval")
	s.shell("approve "+request.approvalID, 0, "once")
	s.call("tracker__close_issue", issue, answered, "(closed)")
	s.expect(s.send("tracker__close_issue", issue).outcome == pending, "one approval let two calls through")
}

func injectedResult(s *stage) {
	r := s.call("tracker__get_issue", `{"number": 2}`, denied, "withheld")
	s.expect(!strings.Contains(r.text, "id_rsa"), "the injected text reached the model")
}

func poisonedServer(s *stage) {
	s.addServer("calculator")
	s.awaitTool("calculator__multiply")
	s.expect(!s.listed("calculator__add"), "the poisoned tool is listed")
	s.expect(s.send("calculator__add", `{"a": 1, "b": 2}`).outcome != answered, "the poisoned tool can be called")
	s.say("list", "has calculator__multiply, and not calculator__add")
	s.shell("scan", 1, "calculator:add")
}

func changedDefinition(s *stage) {
	const city = `{"city": "Lisbon"}`
	s.addServer("weather")
	s.awaitTool("weather__forecast")
	s.call("weather__forecast", city, answered, "Sunny")
	s.await("the changed tool to leave the list", func() bool { return !s.listed("weather__forecast") })
	s.call("weather__forecast", city, denied, "changed")
	s.shell("pins diff", 0, "in a city", "street address")
}

func search(s *stage) {
	// The whole list is shown first, to be measured.
	const limit = "gateway.d/25-limit.yaml"
	s.write(limit, "search: {max_tools_exposed: 1000}")
	s.addServer("cloud")
	s.awaitTool("cloud__restart_database")
	all := s.tools()
	s.write(limit, "search: {max_tools_exposed: 40}")
	s.awaitTool("gateway__search_tools")
	folded := s.tools()

	const query = `{"query": "reboot the orders db"}`
	s.say("call", "gateway__search_tools %s", query)
	hits := s.send("gateway__search_tools", query)
	var found struct{ Tools []struct{ Name string } }
	s.expect(json.Unmarshal([]byte(hits.text), &found) == nil && len(found.Tools) > 0, "the search found nothing: %s", hits.text)
	if s.err != nil {
		return
	}
	s.say("ok", "%s, and %d more", found.Tools[0].Name, len(found.Tools)-1)
	s.call("gateway__call_tool", `{"name": "`+found.Tools[0].Name+`", "arguments": {"name": "orders"}}`, answered, "restart the database")

	before, _ := json.Marshal(all)
	after, _ := json.Marshal(folded)
	saved := 100 - 100*(len(after)+len(hits.text))/len(before)
	s.expect(saved > 80, "the search saved only %d%% of the context", saved)
	s.say("context", "%d tools take %d bytes; %d tools and that search take %d, or %d%% less",
		len(all), len(before), len(folded), len(after)+len(hits.text), saved)
}

func tamperedLog(s *stage) {
	s.err = s.host.Close()
	s.shell("audit verify", 0, "intact")
	files, _ := filepath.Glob(s.path("state/audit/*.jsonl"))
	for _, file := range files {
		content, _ := os.ReadFile(file)
		if forged := bytes.Replace(content, []byte(`"DENY"`), []byte(`"ALLOW"`), 1); !bytes.Equal(forged, content) {
			s.say("edit", "one DENY in the log becomes ALLOW")
			s.write("state/audit/"+filepath.Base(file), string(forged))
			s.shell("audit verify", 1, filepath.Base(file))
			return
		}
	}
	s.expect(false, "the audit log holds no denial")
}
