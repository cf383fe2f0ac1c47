//go:build integration

package store_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/store/redistest"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
)

func on(t testing.TB, server *redistest.Server) Site {
	return Site{Dir: t.TempDir(), Redis: server.URL, Prefix: t.Name()}
}

func TestContractOfRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	contract(t, func(t *testing.T) Site { return on(t, server) })
}

func TestProcessesShareALimitExactly(t *testing.T) {
	at := on(t, redistest.Start(t))
	Equal(t, "admitted", len(at.Race(t, "admit", 3)), sharedLimit)
	Equal(t, "history is shared", prior(t, at.Open(t).Live, "a:b"), true)
	at.Prefix = "another"
	Equal(t, "but not with another prefix", prior(t, at.Open(t).Live, "a:b"), false)
}

func TestServiceResumesAfterRedisWasDown(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	st := on(t, server).Open(t)
	next, _ := watch(t, st, "a")
	Equal(t, "on subscribing", next(), "")
	Check(t, st.Records.Put(ctx, "b", "k", []byte("v"), 0))
	admit(t, st.Live, "a:b", daily("k", 1), true)

	server.Stop()
	for range 30 { // enough for the client's pool to give up dialling
		for name, err := range map[string]error{
			"ping": st.Ping(ctx), "put": st.Records.Put(ctx, "b", "k", nil, 0), "flag": st.Live.Flag(ctx, "ana"),
			"get": failure(st.Records.Get(ctx, "b", "k")), "list": failure(st.Records.List(ctx, "b")), "lock": failure(st.Records.Lock(ctx, "l")),
			"admit": failure(st.Live.Admit(ctx, "ana", "a:b", nil)), "history": failure(st.Live.History(ctx, "ana")),
		} {
			Equal(t, fmt.Sprint(name, ": ", err), errors.Is(err, store.ErrUnavailable), true)
		}
	}
	Check(t, st.Local.Put(ctx, "b", "k", nil, 0))

	server.Restart()
	Eventually(t, "recovery", func() bool { return st.Ping(ctx) == nil })
	Equal(t, "record", string(Must(st.Records.Get(ctx, "b", "k"))), "v")
	admit(t, st.Live, "a:b", daily("k", 1), false)
	Equal(t, "watchers are told to reread", next(), "")
	Check(t, st.Records.Put(ctx, "a", "later", nil, 0))
	Equal(t, "and hear changes again", next(), "later")
}

func failure[T any](_ T, err error) error { return err }

func TestASilentRedisIsUnavailable(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	at := on(t, server)
	at.Redis += "?read_timeout=200ms"
	st, admin := at.Open(t), redis.NewClient(&redis.Options{Addr: server.Addr})
	defer admin.Close()
	Check(t, admin.Do(ctx, "CLIENT", "PAUSE", 60000, "WRITE").Err())
	Equal(t, "unavailable", errors.Is(st.Live.Flag(ctx, "ana"), store.ErrUnavailable), true)
	Check(t, admin.Do(ctx, "CLIENT", "UNPAUSE").Err())
	Eventually(t, "recovery", func() bool { return st.Live.Flag(ctx, "ana") == nil })
}

func TestPasswords(t *testing.T) {
	server := redistest.Start(t, "--requirepass", "right")
	Check(t, Site{Redis: "redis://:right@" + server.Addr}.Open(t).Ping(t.Context()))
	err := Site{Redis: "redis://:hunter2@" + server.Addr}.Open(t).Ping(t.Context())
	Fails(t, err, "WRONGPASS")
	Equal(t, "password shown", strings.Contains(err.Error(), "hunter2"), false)
}

// turnCounter counts the times that a client sends after having been answered.
type turnCounter struct {
	io.Writer
	client   bool
	awaiting *atomic.Bool
	turns    *atomic.Int64
}

func (c turnCounter) Write(p []byte) (int, error) {
	if was := c.awaiting.Swap(c.client); c.client && !was {
		c.turns.Add(1)
	}
	return c.Writer.Write(p)
}

func TestACallCostsTwoRoundTrips(t *testing.T) {
	server, relay := redistest.Start(t), Must(net.Listen("tcp", "127.0.0.1:0"))
	defer relay.Close()
	var turns atomic.Int64
	go func() {
		for client, err := relay.Accept(); err == nil; client, err = relay.Accept() {
			upstream, awaiting := Must(net.Dial("tcp", server.Addr)), new(atomic.Bool)
			go func() { _, _ = io.Copy(turnCounter{upstream, true, awaiting, &turns}, client) }()
			go func() { _, _ = io.Copy(turnCounter{client, false, awaiting, &turns}, upstream) }()
		}
	}()
	live := Site{Redis: "redis://" + relay.Addr().String()}.Open(t).Live
	call := func() {
		past := Must(live.History(t.Context(), "ana"))
		_, _, _ = past.Prior("a:*", 0), past.Prior("b:*", 0), past.Flagged(0)
		admit(t, live, "a:b", append(daily("one", 99), daily("two", 99)...), true)
	}
	call() // connects, and loads the scripts
	turns.Store(0)
	for range 10 {
		call()
	}
	Equal(t, "round trips for ten calls", turns.Load(), 20)
}

func BenchmarkRedis(b *testing.B) {
	st := on(b, redistest.Start(b)).Open(b)
	b.Run("ping", func(b *testing.B) {
		for b.Loop() {
			Check(b, st.Ping(b.Context()))
		}
	})
	b.Run("admit", func(b *testing.B) {
		for b.Loop() {
			Must(st.Live.Admit(b.Context(), "ana", "a:b", daily("k", 1e9)))
		}
	})
	benchmarkCall(b, st.Live)
	benchmarkRecords(b, st.Records)
}
