package child

import (
	"fmt"
	"strings"
)

// batchCommandLine is the command line on which cmd.exe runs the batch file
// args[0] and takes every other argument as text. Go's own quoting suits
// programs only: cmd.exe would still act on &, | and %NAME%.
func batchCommandLine(args []string) (string, error) {
	var line strings.Builder
	line.WriteString(`cmd.exe /d /e:on /v:off /s /c "`)
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", fmt.Errorf("argument %d has a line break, which the batch file %s cannot receive; pass it in env", i, args[0])
		}
		if i > 0 {
			line.WriteByte(' ')
		}
		writeBatchWord(&line, arg)
	}
	line.WriteByte('"')
	return line.String(), nil
}

func writeBatchWord(line *strings.Builder, word string) {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/@+"
	if word != "" && strings.Trim(word, plain) == "" {
		line.WriteString(word)
		return
	}
	line.WriteByte('"')
	backslashes := 0
	for _, b := range []byte(word) {
		switch b {
		case '"':
			// A doubled quote keeps cmd.exe inside the quoted text, as \" would not.
			line.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%':
			// There is no escape for %, but an empty slice of %cd% after it ends the name.
			line.WriteString(`%%cd:~,%`)
		default:
			line.WriteByte(b)
		}
		if b == '\\' {
			backslashes++
		} else {
			backslashes = 0
		}
	}
	line.WriteString(strings.Repeat(`\`, backslashes) + `"`)
}
