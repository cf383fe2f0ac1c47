package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// redisLive is Live in Redis. Its scripts mirror the memory store, which has
// the comments; one suite tests both. Stamps are microseconds on Redis's clock.
type redisLive struct{ *redisServer }

// luaPrelude names the keys that redisLive.keys lists. Lua would print a stamp with too few digits, hence whole.
const luaPrelude = `
local state, undone, firstPool, stems, firstBucket = KEYS[1], KEYS[2], 3, KEYS[5], 6
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local function whole(n) return string.format('%.0f', n) end
`

func (l redisLive) keys(principal string, limits []Limit) []string {
	base := l.key("live", principal, "")
	keys := append(make([]string, 0, 5+len(limits)), base+"state", base+"undone", base+"names", base+"uris", base+"stems")
	for _, limit := range limits {
		keys = append(keys, base+"bucket:"+limit.Key)
	}
	return keys
}

// admitScript returns {0, stamp, previous stamp}, or {number of the limit that refused, wait, 0}.
var admitScript = script{source: luaPrelude + `
local name, pool = ARGV[1], KEYS[firstPool + ARGV[2]]
local poolSize, idle, slack = tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])
local buckets, refused, longest = {}, 0, 0
for i = 1, #KEYS - firstBucket + 1 do
  local key, size, window = KEYS[firstBucket + i - 1], tonumber(ARGV[4 + 2 * i]), tonumber(ARGV[5 + 2 * i])
  local old = redis.call('HMGET', key, 'spent', 'rate', 'at')
  local spent, rate = 0, size / window
  if old[1] then spent = math.min(size, math.max(0, old[1] - math.max(0, now - old[3]) * old[2])) end
  local short = spent + 1 - size
  if short > slack and math.ceil(short / rate) > longest then refused, longest = i, math.ceil(short / rate) end
  buckets[i] = {key = key, spent = spent, rate = rate, window = window, changed = old[1] and tonumber(old[2]) ~= rate}
end
for _, b in ipairs(buckets) do
  if refused == 0 or b.changed then
    redis.call('HSET', b.key, 'spent', b.spent + (refused == 0 and 1 or 0), 'rate', b.rate, 'at', whole(now))
    redis.call('PEXPIRE', b.key, whole(b.window / 1000 + 1000))
  end
end
if refused > 0 then return {refused, longest, 0} end

local at = math.max(now, (redis.call('HGET', state, 'stamp') or 0) + 1)
local previous = tonumber(redis.call('ZSCORE', pool, name) or 0)
redis.call('HSET', state, 'stamp', whole(at))
redis.call('ZADD', pool, whole(at), name)
if previous == 0 and redis.call('ZCARD', pool) > poolSize then
  local evicted = redis.call('ZPOPMIN', pool)
  local stem = evicted[1]:match('^[^:]*:[^:/]*[:/]') or evicted[1]:match('^[^:]*:') or ''
  redis.call('ZADD', stems, 'GT', evicted[2], stem .. '\0')
  while redis.call('ZCARD', stems) > poolSize do
    evicted = redis.call('ZPOPMIN', stems, 2)
    redis.call('ZADD', stems, 'GT', evicted[4], '\0')
  end
end
for _, key in ipairs({state, KEYS[firstPool], KEYS[firstPool + 1], stems}) do redis.call('PEXPIRE', key, idle) end
return {0, at, previous}`}

func (l redisLive) Admit(ctx context.Context, principal, name string, limits []Limit) (Admission, error) {
	if err := checkLimits(limits); err != nil {
		return Admission{}, err
	}
	kept, pool := keptName(name)
	args := append(make([]any, 0, 5+2*len(limits)), kept, pool, poolSize, idleLimit.Milliseconds(), tokenSlack)
	for _, limit := range limits {
		args = append(args, limit.Max, max(1, limit.Window.Microseconds()))
	}
	reply, err := l.run(ctx, &admitScript, l.keys(principal, limits), args...)
	if err != nil {
		return Admission{}, err
	}
	numbers, err := reply.Int64Slice()
	if err != nil || len(numbers) != 3 || numbers[0] > int64(len(limits)) {
		return Admission{}, l.misread()
	}
	if refused := numbers[0]; refused > 0 {
		return Admission{Limit: limits[refused-1], RetryAfter: time.Duration(numbers[1]) * time.Microsecond}, nil
	}
	return Admission{Admitted: true, principal: principal, name: name, limits: limits, at: numbers[1], previous: numbers[2]}, nil
}

var undoScript = script{source: luaPrelude + `
local name, pool, at, previous = ARGV[1], KEYS[firstPool + ARGV[2]], ARGV[3], ARGV[4]
for i = firstBucket, #KEYS do
  local spent = redis.call('HGET', KEYS[i], 'spent')
  if spent then redis.call('HSET', KEYS[i], 'spent', math.max(0, spent - 1)) end
end
if tonumber(redis.call('ZSCORE', pool, name) or 0) ~= tonumber(at) then
  if redis.call('HLEN', undone) >= tonumber(ARGV[5]) then redis.call('DEL', undone) end
  redis.call('HSET', undone, at, previous)
  return redis.call('EXPIRE', undone, 600)
end
while redis.call('HEXISTS', undone, previous) == 1 do previous = redis.call('HGET', undone, previous) end
if previous == '0' then return redis.call('ZREM', pool, name) end
return redis.call('ZADD', pool, previous, name)`}

func (l redisLive) Undo(ctx context.Context, a Admission) error {
	if !a.Admitted {
		return nil
	}
	kept, pool := keptName(a.name)
	// A cancelled call is the usual reason to undo, and must not prevent it.
	_, err := l.run(context.WithoutCancel(ctx), &undoScript, l.keys(a.principal, a.limits), kept, pool, a.at, a.previous, maxUndone)
	return err
}

var flagScript = script{source: luaPrelude + `
redis.call('HSET', state, 'flagged', whole(now))
return redis.call('PEXPIRE', state, ARGV[1])`}

func (l redisLive) Flag(ctx context.Context, principal string) error {
	_, err := l.run(ctx, &flagScript, l.keys(principal, nil), idleLimit.Milliseconds())
	return err
}

// History is a transaction rather than a script, which would copy every name through Lua.
func (l redisLive) History(ctx context.Context, principal string) (History, error) {
	keys := l.keys(principal, nil)
	var now *redis.TimeCmd
	var state *redis.MapStringStringCmd
	var pools [poolCount]*redis.ZSliceCmd
	err := l.do(ctx, func() error {
		_, err := l.client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			now, state = tx.Time(ctx), tx.HGetAll(ctx, keys[0])
			for i, key := range keys[len(keys)-poolCount:] {
				pools[i] = tx.ZRangeWithScores(ctx, key, 0, -1)
			}
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	flaggedAt, err := strconv.ParseInt(cmp.Or(state.Val()["flagged"], "0"), 10, 64)
	if err != nil {
		return nil, l.misread()
	}
	past := &snapshot{now: now.Val().UnixNano(), flaggedAt: flaggedAt * int64(time.Microsecond)}
	for _, pool := range pools {
		past.uses = slices.Grow(past.uses, len(pool.Val()))
		for _, item := range pool.Val() {
			name, _ := item.Member.(string)
			past.uses = append(past.uses, use{name, int64(item.Score) * int64(time.Microsecond)})
		}
	}
	return &inquiry{past: past}, nil
}

func (l redisLive) misread() error {
	return fmt.Errorf("%w: redis at %s gave an unexpected reply; nothing else may write keys under store.prefix", ErrUnavailable, l.address)
}

// snapshot is a principal's history as Redis had it.
type snapshot struct {
	now, flaggedAt int64
	uses           []use
}

func (s *snapshot) prior(pattern string, window time.Duration) answer {
	return search(s.uses, pattern, windowStart(s.now, window))
}

func (s *snapshot) Flagged(window time.Duration) bool {
	return s.flaggedAt >= windowStart(s.now, window)
}
