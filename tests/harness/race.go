package harness

import (
	"runtime/debug"
	"slices"
)

// Racing reports whether the tests, and so the gateway, have the race detector, which multiplies memory.
func Racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
