//go:build integration

package pins

import (
	"testing"

	"vanzik.dev/mcp-gateway/engine/store/redistest"
	"vanzik.dev/mcp-gateway/engine/store/storetest"
)

func TestOnRedis(t *testing.T) {
	server := redistest.Start(t)
	suite(t, func(t *testing.T) storetest.Site {
		return storetest.Site{Dir: t.TempDir(), Redis: server.URL, Prefix: t.Name()}
	})
}
