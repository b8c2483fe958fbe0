-- One replica's exchange with the store, which Redis runs atomically. in_redis.py explains it.
local about, totals, as_of, marks, replicas, answers = unpack(KEYS)
local ask = cjson.decode(ARGV[1])

local target = redis.call("HGET", about, "target")
if target and target ~= ask.target then
    return cjson.encode({target = target})
end
if ask.step == "leave" then
    redis.call("ZREM", replicas, ask.replica)
    redis.call("HDEL", marks, ask.replica)
    return false
end
if ask.step ~= "join" and redis.call("HGET", marks, ask.replica) ~= ask.last_mark then
    return false
end
redis.call("HSET", about, "target", ask.target)

if ask.step == "restore" then
    -- Totals can be added only if no replica is in both. Otherwise the given ones replace these.
    for _, count in ipairs(ask.counts) do
        if redis.call("HEXISTS", totals, count) == 1 then
            redis.call("DEL", totals, as_of)
            redis.call("HDEL", about, "requests")
            break
        end
    end
    redis.call("DEL", marks)
end

-- The count of requests is also the clock by which a replica asks for what has changed.
local requests = redis.call("HINCRBY", about, "requests", ask.requests)
for name, amount in pairs(ask.amounts) do
    local before = tonumber(redis.call("HGET", totals, name)) or 0
    redis.call("HSET", totals, name, string.format("%.17g", before + amount))
    redis.call("ZADD", as_of, requests, name)
end
for _, name in ipairs(ask.obsolete) do
    redis.call("HDEL", totals, name)
    redis.call("ZREM", as_of, name)
end
for _, answer in ipairs(ask.answers) do
    redis.call("ZADD", answers, requests, answer)
end
redis.call("ZREMRANGEBYRANK", answers, 0, -ask.most_answers - 1)

-- Heartbeats go by the store's clock, so the replicas' clocks need not agree.
local clock = redis.call("TIME")
local now = clock[1] + clock[2] / 1e6
for _, silent in ipairs(redis.call("ZRANGEBYSCORE", replicas, "-inf", now - ask.patience)) do
    redis.call("ZREM", replicas, silent)
    redis.call("HDEL", marks, silent)
end
redis.call("ZADD", replicas, now, ask.replica)
redis.call("HSET", marks, ask.replica, ask.mark)

-- Numbers stay text, since cjson would round them to 14 digits.
local since, changed = "(" .. string.format("%d", ask.since), {}
for _, name in ipairs(redis.call("ZRANGEBYSCORE", as_of, since, "+inf")) do
    changed[name] = redis.call("HGET", totals, name) or nil
end
return cjson.encode({
    target = ask.target,
    requests = string.format("%d", requests),
    replicas = redis.call("ZCARD", replicas),
    changed = changed,
    answers = redis.call("ZRANGEBYSCORE", answers, since, "+inf"),
})
