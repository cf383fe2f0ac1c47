package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// stage is a running gateway and the host connected to it. After the first wrong outcome, its steps do nothing.
type stage struct {
	ctx                    context.Context
	checkout, dir, gateway string
	host                   *mcp.ClientSession
	err                    error
}

func newStage(ctx context.Context, dir, gateway string) (*stage, error) {
	checkout, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "vanzik.dev/mcp-gateway").Output()
	if err != nil {
		return nil, fmt.Errorf("run this inside the mcp-gateway checkout, with go on PATH: %w", err)
	}
	// On macOS the temporary directory lies behind a link, and rules are about real paths.
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	s := &stage{ctx: ctx, checkout: strings.TrimSpace(string(checkout)), dir: dir, gateway: gateway}
	if gateway == "" {
		if err := s.build(); err != nil {
			return nil, err
		}
	}

	if err := os.CopyFS(s.path("gateway.d"), os.DirFS(filepath.Join(s.checkout, "gateway.d"))); err != nil {
		return nil, err
	}
	s.write("gateway.d/90-demo.yaml", fmt.Sprintf(
		"gateway: {state_dir: ../state}\nupstreams: {files: {cwd: %[1]q}, tracker: {cwd: %[1]q}}\n", s.checkout))
	s.write("work/plan.txt", "Ship on Friday.")
	s.write("work/.env", "PASSWORD=swordfish")
	if s.err != nil {
		return nil, s.err
	}

	log, err := os.Create(s.path("gateway.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := s.command("stdio")
	cmd.Stderr = log
	client := mcp.NewClient(&mcp.Implementation{Name: "demo", Version: "1.0.0"}, nil)
	if s.host, err = client.Connect(ctx, &mcp.CommandTransport{Command: cmd, TerminateDuration: patience}, nil); err != nil {
		return nil, fmt.Errorf("connecting to the gateway: %w\n%s", err, s.log())
	}
	return s, nil
}

func (s *stage) build() error {
	fmt.Println("Building mcp-gateway; the first time takes a minute or two.")
	s.gateway = s.path("mcp-gateway")
	if runtime.GOOS == "windows" {
		s.gateway += ".exe"
	}
	cmd := exec.CommandContext(s.ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", s.gateway, "./cmd/mcp-gateway")
	cmd.Dir, cmd.Stderr = s.checkout, os.Stderr
	return cmd.Run()
}

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stage) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, s.gateway, args...)
	cmd.Env = append(os.Environ(), "MCP_GATEWAY_CONFIG="+s.path("gateway.d"), "SAMPLE_DIR="+filepath.ToSlash(s.path("work")))
	return cmd
}

func (s *stage) write(name, content string) {
	if s.err == nil {
		s.err = errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o700), os.WriteFile(s.path(name), []byte(content), 0o600))
	}
}

func (s *stage) log() string {
	text, err := os.ReadFile(s.path("gateway.log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}
