package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// redisFormat is part of every key, so that releases with different layouts never misread each other.
	redisFormat = "v1"
	// redisTimeout bounds each of connecting, sending and waiting for a reply, unless the URL says otherwise.
	redisTimeout = 2 * time.Second
	// restAfterTimeout is how long operations fail at once after one timed out,
	// so that calls do not pile up behind a server that has stopped answering.
	restAfterTimeout = 500 * time.Millisecond
)

// redisServer is the connection that Records and Live share.
type redisServer struct {
	client   *redis.Client
	address  string
	password string
	prefix   string
	timedOut atomic.Pointer[time.Time]
}

// redisLog keeps the client's own complaints off stderr; callers report the errors that matter.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "redis client", "message", fmt.Sprintf(format, args...))
}

var redirectRedisLog sync.Once

func newRedisServer(cfg schema.Store) (*redisServer, error) {
	options, err := redis.ParseURL(cfg.Redis)
	if err != nil {
		// The parser's message may quote the password.
		return nil, errors.New("store.redis is not a Redis URL: write redis://[user:password@]host[:port][/database], or rediss:// for TLS, and percent-encode the password")
	}
	redirectRedisLog.Do(func() { redis.SetLogger(redisLog{}) })
	// A command whose reply was lost may have run, and running it again would spend twice.
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.DialTimeout = cmp.Or(options.DialTimeout, redisTimeout)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, redisTimeout)
	options.PoolTimeout = cmp.Or(options.PoolTimeout, redisTimeout)
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &redisServer{
		client:   redis.NewClient(options),
		address:  options.Addr,
		password: options.Password,
		prefix:   cmp.Or(cfg.Prefix, "mcp-gateway") + ":" + redisFormat + ":",
	}, nil
}

// key names something that belongs to owner, a kind or a principal, which is
// escaped so that no owner can spell another's key.
func (s *redisServer) key(family, owner, rest string) string {
	return s.prefix + family + ":" + url.QueryEscape(owner) + ":" + rest
}

// do runs a command once. A nil reply is not an error.
func (s *redisServer) do(ctx context.Context, command func() error) error {
	if at := s.timedOut.Load(); at != nil && time.Since(*at) < restAfterTimeout {
		return fmt.Errorf("%w: redis at %s is not answering", ErrUnavailable, s.address)
	}
	err := command()
	switch {
	case err == nil, errors.Is(err, redis.Nil):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		s.timedOut.Store(new(time.Now()))
	}
	cause := err.Error()
	if s.password != "" {
		// A server that does not know a command quotes its arguments back.
		cause = strings.ReplaceAll(cause, s.password, "***")
	}
	return fmt.Errorf("%w: redis at %s: %s", ErrUnavailable, s.address, cause)
}

// script is Lua that Redis runs atomically. It is hashed on first use.
type script struct {
	source string
	once   sync.Once
	hashed *redis.Script
}

func (s *redisServer) run(ctx context.Context, lua *script, keys []string, args ...any) (reply *redis.Cmd, err error) {
	lua.once.Do(func() { lua.hashed = redis.NewScript(lua.source) })
	err = s.do(ctx, func() error {
		reply = lua.hashed.Run(ctx, s.client, keys, args...)
		return reply.Err()
	})
	return reply, err
}

func (s *redisServer) ping(ctx context.Context) error {
	return s.do(ctx, func() error { return s.client.Ping(ctx).Err() })
}
