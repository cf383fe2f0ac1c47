package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/maphash"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lockLease is how long a lock outlives a holder that has died.
	lockLease = 10 * time.Second
	// feedHeartbeat is the silence after which a subscription is tested, since a dead link is silent too.
	feedHeartbeat = 15 * time.Second
	// feedRetry paces attempts to subscribe again.
	feedRetry = 250 * time.Millisecond
)

// redisRecords keeps each record in a key of its own, and each kind's keys in a
// sorted set, scored by expiry.
type redisRecords struct {
	*redisServer
	*watchers
	seed     maphash.Seed
	updating [64]turn // queues this process's updates of a record, which would otherwise spoil each other
}

func newRedisRecords(server *redisServer) *redisRecords {
	r := &redisRecords{redisServer: server, seed: maphash.MakeSeed()}
	r.watchers = newWatchers(r.beginFeed)
	for i := range r.updating {
		r.updating[i] = newTurn()
	}
	return r
}

// channel carries the keys of a kind as they change. Channels span databases, hence the number.
func (r *redisRecords) channel(kind string) string {
	return r.key("changes", kind, strconv.Itoa(r.client.Options().DB))
}

func (r *redisRecords) Get(ctx context.Context, kind, key string) (value []byte, err error) {
	err = r.do(ctx, func() error {
		text, err := r.client.Get(ctx, r.key("record", kind, key)).Result()
		if err == nil {
			value = []byte(text)
		}
		return err
	})
	return value, err
}

func (r *redisRecords) List(ctx context.Context, kind string) (map[string][]byte, error) {
	all := map[string][]byte{}
	err := r.do(ctx, func() error {
		keys, err := r.client.ZRange(ctx, r.key("index", kind, ""), 0, -1).Result()
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(keys, 512) {
			names := make([]string, len(batch))
			for i, key := range batch {
				names[i] = r.key("record", kind, key)
			}
			values, err := r.client.MGet(ctx, names...).Result()
			if err != nil {
				return err
			}
			for i, value := range values {
				if text, ok := value.(string); ok {
					all[batch[i]] = []byte(text)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// writeScript returns 0, having done nothing, if the record is not as expected.
// Values come behind a "=", so that "" can stand for no record and "*" for any.
var writeScript = script{source: `
local record, index = KEYS[1], KEYS[2]
local channel, key, expected, value, ttl = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])
local old = redis.call('GET', record)
old = old and '=' .. old or ''
if expected ~= '*' and expected ~= old then return 0 end
if value == old and (value == '' or ttl == 0 and redis.call('PTTL', record) == -1) then return 1 end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if value == '' then
  redis.call('DEL', record)
  redis.call('ZREM', index, key)
elseif ttl == 0 then
  redis.call('SET', record, value:sub(2))
  redis.call('ZADD', index, '+inf', key)
else
  redis.call('SET', record, value:sub(2), 'PX', ARGV[5])
  redis.call('ZADD', index, now + ttl, key)
end
redis.call('ZREMRANGEBYSCORE', index, '-inf', now - 1000)
redis.call('PUBLISH', channel, key)
return 1`}

const anyValue = "*"

func scriptValue(value []byte) string {
	if value == nil {
		return ""
	}
	return "=" + string(value)
}

func (r *redisRecords) write(ctx context.Context, kind, key, expected string, value []byte, ttl time.Duration) (written bool, err error) {
	milliseconds := ttl.Milliseconds()
	if ttl != 0 {
		milliseconds = max(1, milliseconds)
	}
	reply, err := r.run(ctx, &writeScript, []string{r.key("record", kind, key), r.key("index", kind, "")},
		r.channel(kind), key, expected, scriptValue(value), milliseconds)
	if err != nil {
		return false, err
	}
	return reply.Bool()
}

func (r *redisRecords) Put(ctx context.Context, kind, key string, value []byte, ttl time.Duration) error {
	_, err := r.write(ctx, kind, key, anyValue, present(value), ttl)
	return err
}

func (r *redisRecords) Delete(ctx context.Context, kind, key string) error {
	_, err := r.write(ctx, kind, key, anyValue, nil, 0)
	return err
}

func (r *redisRecords) Update(ctx context.Context, kind, key string, ttl time.Duration, change func([]byte) ([]byte, error)) error {
	start := time.Now()
	queue := r.updating[maphash.String(r.seed, r.key("record", kind, key))%uint64(len(r.updating))]
	if err := queue.take(ctx); err != nil {
		return err
	}
	defer queue.release()
	for {
		old, err := r.Get(ctx, kind, key)
		if err != nil {
			return err
		}
		value, err := change(old)
		if errors.Is(err, ErrUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		if written, err := r.write(ctx, kind, key, scriptValue(old), value, ttl); written || err != nil {
			return err
		}
		if time.Since(start) > contentionLimit {
			return fmt.Errorf("%w: other replicas keep changing one %s record", ErrUnavailable, kind)
		}
		if err := pause(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *redisRecords) beginFeed(ctx context.Context, kind string) func(notify func(key string)) {
	return func(notify func(string)) {
		for {
			r.subscribe(ctx, kind, notify)
			if pause(ctx, feedRetry) != nil {
				return
			}
		}
	}
}

// subscribe relays a kind's changes until the connection fails or ctx ends.
func (r *redisRecords) subscribe(ctx context.Context, kind string, notify func(key string)) {
	subscription := r.client.Subscribe(ctx, r.channel(kind))
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { subscription.Close() })()
	for wait := feedHeartbeat; ; {
		received, err := subscription.ReceiveTimeout(ctx, wait)
		if err != nil {
			failure, ok := errors.AsType[net.Error](err)
			if !ok || !failure.Timeout() || wait != feedHeartbeat || subscription.Ping(ctx) != nil {
				return
			}
			wait = redisTimeout
			continue
		}
		wait = feedHeartbeat
		switch received := received.(type) {
		case *redis.Subscription:
			notify("") // whatever was published before now was missed
		case *redis.Message:
			notify(received.Payload)
		}
	}
}

// leaseScript gives a lock that is still its caller's a new lease; one of 0 releases it.
var leaseScript = script{source: `
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`}

func (r *redisRecords) Lock(ctx context.Context, name string) (func(), error) {
	key, holder := r.key("lock", name, ""), rand.Text()
	for taken := false; !taken; {
		err := r.do(ctx, func() (err error) {
			taken, err = r.client.SetNX(ctx, key, holder, lockLease).Result()
			return err
		})
		if err == nil && !taken {
			err = pause(ctx, 20*time.Millisecond)
		}
		if err != nil {
			return nil, fmt.Errorf("lock %q: %w", name, err)
		}
	}
	// A failure leaves the lease to run out, which is all that could be done about it.
	lease := func(d time.Duration) {
		_, _ = r.run(context.Background(), &leaseScript, []string{key}, holder, d.Milliseconds())
	}
	held, release := context.WithCancel(r.ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for pause(held, lockLease/5) == nil {
			lease(lockLease)
		}
	})
	return sync.OnceFunc(func() {
		release()
		renewer.Wait()
		lease(0)
	}), nil
}

func (r *redisRecords) close() error {
	r.stopAll()
	if err := r.client.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}
