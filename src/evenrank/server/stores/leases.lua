-- One replica's call about leases, which Redis runs atomically. leases/in_redis.py explains it.
-- All is in one hash, so that an eviction takes all of it or none.
local key, ask = KEYS[1], cjson.decode(ARGV[1])
local CHANGES_KEPT, PAGE, SECONDS_REMEMBERED, SECONDS_TO_FAIL_OVER = 4096, 2000, 3600, 60

local function read(field)
    return cjson.decode(redis.call("HGET", key, field) or "{}")
end

local clock = redis.call("TIME")
local now = clock[1] + clock[2] / 1e6
local server = string.match(redis.call("INFO", "server"), "run_id:(%x+)")
local about, missing = read("about"), read("missing")

-- An empty hash, another server, or an earlier version than the caller saw: writes may be lost.
if about.server ~= server or (ask.epoch == about.epoch and ask.since > about.version) then
    local members, latest = about.members or {}, 0
    for _, member in pairs(members) do
        latest = math.max(latest, member.seen)
    end
    for _, member in pairs(members) do
        if member.seen > latest - ask.patience and not member.is_gone then
            member.seen, member.is_awaited = now, true
        end
    end
    about = {
        epoch = ask.replica .. ":" .. ask.call,
        server = server,
        version = about.version or 0,
        opens = now + ask.grace,
        members = members,
        standbys = 0,
        standbys_seen = now,
    }
end

-- A call that timed out can still arrive after a later one.
local caller = about.members[ask.replica] or {call = 0}
if ask.call <= caller.call then
    return false
end
local is_in_epoch = ask.epoch == about.epoch
about.members[ask.replica] = caller
caller.call, caller.seen, caller.is_gone = ask.call, now, ask.is_leaving
caller.is_awaited = ask.has_copy and not (is_in_epoch and ask.step == "lease")
if caller.is_awaited then
    for _, name in ipairs(ask.known) do
        about.members[name] = about.members[name] or {call = 0, seen = now, is_awaited = true}
    end
    for _, name in ipairs(ask.missing) do
        missing[name] = true
    end
else
    missing[ask.replica] = nil
end
if ask.is_leaving then
    caller.seen = now - ask.patience - 1
end

-- A standby that has just gone may be the new primary, so it is still counted for a while.
local standbys = 0
for lag in string.gmatch(redis.call("INFO", "replication"), "state=online,offset=%d+,lag=(%d+)") do
    standbys = standbys + (tonumber(lag) <= ask.patience and 1 or 0)
end
if standbys >= about.standbys or now > about.standbys_seen + ask.patience then
    about.parted = standbys < about.standbys and about.standbys_seen or about.parted
    about.standbys, about.standbys_seen = standbys, now
end

local function has_parted(member)
    return about.parted and math.abs(member.seen - about.parted) < SECONDS_TO_FAIL_OVER
end

local is_open, active = now >= about.opens, {}
for name, member in pairs(about.members) do
    if member.seen > now - ask.patience then
        table.insert(active, name)
        is_open = is_open and not member.is_awaited
    elseif not member.is_gone and (member.is_awaited or has_parted(member)) then
        missing[name], member.is_gone = true, true
    elseif member.seen < now - SECONDS_REMEMBERED then
        about.members[name] = nil
    end
end

local reply = {records = {}, granted = {}}
local changed = {}

-- What each holder has taken of a stock. An item keeps its two latest, and an older one is nil.
local function holders_of(record, stock)
    record[stock] = record[stock] or {}
    local count, oldest = 0, stock
    for other in pairs(record) do
        count, oldest = count + 1, other < oldest and other or oldest
    end
    if count > 2 then
        record[oldest] = nil
    end
    return record[stock]
end

local function write(item, record)
    reply.records[item] = cjson.encode(record)
    redis.call("HSET", key, "item " .. item, reply.records[item])
    table.insert(changed, item)
end

local function grant(holders, claim)
    local taken = 0
    for _, amount in pairs(holders) do
        taken = taken + amount
    end
    -- Showings that had no lease, such as those from before the item had a capacity.
    if claim.shown > taken then
        holders[""], taken = (holders[""] or 0) + claim.shown - taken, claim.shown
    end
    local free = math.max(claim.limit - taken, 0)
    local needed = math.min(claim.needed, free)
    return needed + math.min(claim.ahead, math.floor((free - needed) / 2))
end

if ask.step == "read" then
    local page = redis.call("HSCAN", key, ask.cursor, "MATCH", "item *", "COUNT", PAGE)
    for at = 1, #page[2], 2 do
        reply.records[string.sub(page[2][at], 6)] = page[2][at + 1]
    end
    reply.cursor = page[1]
elseif is_in_epoch and ask.step == "restore" then
    for item, copy in pairs(ask.records) do
        local record = read("item " .. item)
        for stock, copied in pairs(copy) do
            local holders = holders_of(record, stock) or {}
            for name, amount in pairs(copied) do
                holders[name] = math.max(holders[name] or 0, amount)
            end
        end
        write(item, record)
    end
elseif is_in_epoch and about.version - ask.since < CHANGES_KEPT then
    local count = 0
    reply.since = ask.since
    while reply.since < about.version and count < PAGE do
        reply.since = reply.since + 1
        for _, item in ipairs(read("change " .. reply.since % CHANGES_KEPT)) do
            reply.records[item], count = redis.call("HGET", key, "item " .. item) or nil, count + 1
        end
    end
    -- A record that has changed since the caller last heard is of an item that is back.
    for _, item in ipairs(reply.since == about.version and ask.gone or {}) do
        if not reply.records[item] then
            redis.call("HDEL", key, "item " .. item)
        end
    end
    for item, claim in pairs(ask.claims) do
        local record = read("item " .. item)
        local holders = holders_of(record, claim.stock)
        if holders then
            holders[ask.replica] = claim.taken
            reply.granted[item] = is_open and grant(holders, claim) or 0
            local taken = claim.taken + reply.granted[item]
            holders[ask.replica] = taken > 0 and taken or nil
        end
        write(item, record)
    end
end

if #changed > 0 then
    if reply.since == about.version then
        reply.since = reply.since + 1
    end
    about.version = about.version + 1
    redis.call("HSET", key, "change " .. about.version % CHANGES_KEPT, cjson.encode(changed))
end
redis.call("HSET", key, "about", cjson.encode(about), "missing", cjson.encode(missing))
reply.epoch, reply.version, reply.standbys = about.epoch, about.version, about.standbys
reply.is_open, reply.active, reply.missing = is_open, active, missing
return cjson.encode(reply)
