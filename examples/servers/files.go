package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type pathInput struct {
	Path string `json:"path" jsonschema:"absolute, or relative to the server's directory"`
}

type writeInput struct {
	pathInput
	Content string `json:"content"`
}

func addFiles(server *mcp.Server, dir string) {
	// inside runs a tool on a path, which cannot lead out of dir.
	inside := func(path string, run func(root *os.Root, name string) (string, error)) (string, error) {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return "", err
		}
		defer root.Close()
		if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsAbs(path) {
			path = relative
		}
		return run(root, path)
	}

	addTool(server, "list_directory", "Lists the names in a directory.", func(in pathInput) (string, error) {
		return inside(in.Path, func(root *os.Root, name string) (string, error) {
			entries, err := fs.ReadDir(root.FS(), filepath.ToSlash(filepath.Clean(name)))
			var names strings.Builder
			for _, entry := range entries {
				fmt.Fprintln(&names, entry.Name())
			}
			return names.String(), err
		})
	})
	addTool(server, "read_file", "Returns the text of a file.", func(in pathInput) (string, error) {
		return inside(in.Path, func(root *os.Root, name string) (string, error) {
			content, err := root.ReadFile(name)
			return string(content), err
		})
	})
	addTool(server, "write_file", "Creates a file, or replaces its text.", func(in writeInput) (string, error) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
		return inside(in.Path, func(root *os.Root, name string) (string, error) {
			return "Wrote " + name, root.WriteFile(name, []byte(in.Content), 0o600)
		})
	})
}
