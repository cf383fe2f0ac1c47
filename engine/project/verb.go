package project

import "strings"

// verb is what a tool's name says that it does. Where a name has several, the greatest counts.
type verb uint8

const (
	verbUnclear verb = iota
	verbRead
	verbSearch
	verbWrite
	verbCopy
	verbDelete
	verbMove
)

func (v verb) action() string {
	switch v {
	case verbRead, verbSearch:
		return Read
	case verbDelete:
		return Delete
	}
	return Write
}

// verbOf reads a name in snake, kebab or camel case. One without a known verb counts as a write.
func verbOf(name string) verb {
	found, start := verbUnclear, 0
	for i := 0; i <= len(name); i++ {
		if i < len(name) && isLetter(name[i]) && (i == start || name[i] >= 'a' || name[i-1] < 'a') {
			continue
		}
		found, start = max(found, verbOfWord(strings.ToLower(name[start:i]))), i
		if i < len(name) && !isLetter(name[i]) {
			start++
		}
	}
	if found == verbUnclear {
		return verbWrite
	}
	return found
}

func verbOfWord(word string) verb {
	switch word {
	case "read", "get", "list", "ls", "cat", "view", "show", "stat", "info", "head", "tail", "describe",
		"status", "diff", "exists", "tree", "find", "glob":
		return verbRead
	case "search", "grep":
		return verbSearch
	case "write", "create", "edit", "update", "set", "put", "save", "append", "insert", "patch", "apply", "replace",
		"add", "make", "mkdir", "touch", "modify", "download", "export", "generate", "convert", "format", "fix",
		"truncate", "clear", "restore", "sync", "run", "exec", "execute", "and", "or", "then", "to":
		return verbWrite
	case "copy", "cp":
		return verbCopy
	case "delete", "remove", "rm", "rmdir", "unlink", "trash", "erase", "purge":
		return verbDelete
	case "move", "mv", "rename":
		return verbMove
	}
	return verbUnclear
}
