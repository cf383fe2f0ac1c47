package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestTheReferenceHasEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	sections := strings.Split(string(page), "\n### ")
	common, defined := sections[0], map[string]bool{"--help": true, "--version": true}
	var check func(cmd *cobra.Command, section string)
	check = func(cmd *cobra.Command, section string) {
		if name := strings.TrimPrefix(cmd.CommandPath(), "mcp-gateway "); cmd.HasParent() && !strings.Contains(section, "`"+name) {
			t.Errorf("docs/commands.md lacks %s", name)
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			defined["--"+flag.Name] = true
			if !flag.Hidden && !regexp.MustCompile("--"+flag.Name+"[ `]").MatchString(common+section) {
				t.Errorf("docs/commands.md lacks %s --%s", cmd.CommandPath(), flag.Name)
			}
		})
		for _, sub := range cmd.Commands() {
			own := section
			for _, s := range sections {
				if !cmd.HasParent() && strings.HasPrefix(s, "`"+sub.Name()+"`") {
					own = s
				}
			}
			if !sub.Hidden {
				check(sub, own)
			}
		}
	}
	check(new(app).rootCommand(), "")
	for _, flag := range regexp.MustCompile(`\B--[a-z][a-z-]*`).FindAllString(string(page), -1) {
		if !defined[flag] {
			t.Errorf("docs/commands.md has %s, which no command takes", flag)
		}
	}
}
