-- One step of a replica's exchange with the store, which Redis runs atomically. in_redis.py
-- explains them. No step handles more than a page of totals.
local about, totals, as_of, marks, replicas, answers, authors, staged = unpack(KEYS)
local ask = cjson.decode(ARGV[1])
local step, me = ask.step, ask.replica

local function outcome(name)
    return cjson.encode({outcome = name})
end

-- Redis does not undo a script that fails, so a key of another type has to fail before any write.
local target = redis.call("HGET", about, "target")
local restorer = redis.call("HGET", staged, "restorer")
local n_totals, n_dated = redis.call("HLEN", totals), redis.call("ZCARD", as_of)
local n_others = redis.call("HLEN", marks) + redis.call("ZCARD", replicas)
    + redis.call("ZCARD", answers) + redis.call("HLEN", authors)
if target and target ~= ask.target then
    return outcome("other target")
end
-- The count of requests is also the clock by which a replica asks for what has changed.
local requests = tonumber(redis.call("HGET", about, "requests")) or 0
local is_damaged = n_totals < n_dated
    or (requests > 0 and n_totals == 0)
    or (not target and n_totals + n_others > 0)

-- Heartbeats go by the store's clock, so the replicas' clocks need not agree.
local time = redis.call("TIME")
local now = time[1] + time[2] / 1e6
redis.call("ZADD", replicas, "XX", now, me)
if step == "beat" then
    return outcome("done")
elseif step == "leave" then
    redis.call("ZREM", replicas, me)
    redis.call("HDEL", marks, me)
    return outcome("done")
end

-- Totals are restored by staging all of them, and then swapping the two hashes. The lock is a
-- field of the staged hash, so whoever still holds it has lost no page.
if restorer and string.sub(restorer, 1, #me) ~= me then
    return outcome("being restored")
end
redis.call("PEXPIRE", staged, ask.lock_milliseconds)
if step == "stage" or step == "swap" or step == "unlock" then
    if restorer ~= me .. ask.lock then
        return outcome("mark lost")
    end
    for name, total in pairs(ask.amounts) do
        redis.call("HSET", staged, name, string.format("%.17g", total))
    end
    if step == "swap" then
        redis.call("UNLINK", totals, as_of, marks)
        redis.call("HDEL", staged, "restorer")
        redis.call("PERSIST", staged)
        redis.call("RENAME", staged, totals)
        redis.call("HSET", about, "target", ask.target)
        redis.call("HINCRBY", about, "requests", math.max(ask.clock - requests, 1))
    elseif step == "unlock" then
        redis.call("UNLINK", staged)
    end
    return outcome("done")
end

local has_mark = redis.call("HGET", marks, me) == ask.last_mark
if step == "lock" then
    if is_damaged ~= ask.is_damaged or not (is_damaged or has_mark) then
        return outcome("mark lost")
    end
    redis.call("UNLINK", staged)
    redis.call("HSET", staged, "restorer", me .. ask.lock)
    redis.call("PEXPIRE", staged, ask.lock_milliseconds)
    return outcome("done")
elseif restorer and restorer ~= me .. ask.lock then
    redis.call("UNLINK", staged) -- This replica was cut off while it restored.
end
-- Any write would hide the loss.
if is_damaged then
    return outcome("damaged")
end

-- A total without a date is dated now, so that each replica that may lack it reads it.
if n_totals > n_dated then
    local page = redis.call("HSCAN", totals, ask.scan, "COUNT", ask.page)
    for at = 1, #page[2], 2 do
        redis.call("ZADD", as_of, "NX", requests, page[2][at])
    end
    return cjson.encode({outcome = "dating", scan = page[1]})
end
if step ~= "join" and not has_mark then
    return outcome("mark lost")
end

redis.call("HSET", about, "target", ask.target)
requests = redis.call("HINCRBY", about, "requests", ask.requests)
local date = string.format("%d", requests)
for name, amount in pairs(ask.amounts) do
    local before = tonumber(redis.call("HGET", totals, name)) or 0
    redis.call("HSET", totals, name, string.format("%.17g", before + amount))
    redis.call("ZADD", as_of, date, name)
end
for _, name in ipairs(ask.obsolete) do
    redis.call("HDEL", totals, name)
    redis.call("ZREM", as_of, name)
end

-- The first answer under an id stays. The author of a later one is told of it.
for _, answer in ipairs(ask.answers) do
    if redis.call("HSETNX", authors, string.sub(answer, 1, ask.id_length), me .. answer) == 1 then
        redis.call("ZADD", answers, date, answer)
    end
end
local forerunners = {}
for _, id in ipairs(ask.ids) do
    local first = redis.call("HGET", authors, id)
    if first and string.sub(first, 1, #me) ~= me then
        table.insert(forerunners, string.sub(first, #me + 1))
    end
end
for _, answer in ipairs(redis.call("ZRANGE", answers, 0, -ask.most_answers - 1)) do
    redis.call("ZREM", answers, answer)
    redis.call("HDEL", authors, string.sub(answer, 1, ask.id_length))
end

for _, gone in ipairs(redis.call("ZRANGEBYSCORE", replicas, "-inf", now - ask.mark_seconds)) do
    redis.call("ZREM", replicas, gone)
    redis.call("HDEL", marks, gone)
end
redis.call("ZADD", replicas, now, me)
redis.call("HSET", marks, me, ask.mark)

-- Changes are read in the order of date and name. One that changes again moves to the end, so a
-- reader that reaches the end has the totals of that moment.
local rank = redis.call("ZCOUNT", as_of, "-inf", ask.since)
if ask.after then
    -- The last name that was read may have moved, so a stand-in finds its place.
    local stand_in = ask.after[2] .. "\0"
    redis.call("ZADD", as_of, ask.after[1], stand_in)
    rank = redis.call("ZRANK", as_of, stand_in)
    redis.call("ZREM", as_of, stand_in)
end
local names = redis.call("ZRANGE", as_of, rank, rank + ask.page - 1)
local reply = {outcome = "done", names = names, totals = {}, forerunners = forerunners}
-- Numbers stay text, since cjson would round them to 14 digits.
if #names > 0 then
    reply.totals = redis.call("HMGET", totals, unpack(names))
end
if #names == ask.page then
    reply.after = {redis.call("ZSCORE", as_of, names[#names]), names[#names]}
else
    reply.requests = date
    reply.running = redis.call("ZRANGEBYSCORE", replicas, now - ask.patience, "+inf")
    reply.answers = redis.call("ZRANGEBYSCORE", answers, string.format("(%d", ask.since), "+inf")
end
return cjson.encode(reply)
