-- Which of the commands in ARGV a script may not call. Each is tried on a key of no other use.
local key, refused = KEYS[1], {}
local function try(...)
    local reply = redis.pcall(...)
    return type(reply) == "table" and reply.err and string.lower(reply.err) or ""
end
local function is_refusal(fault)
    for _, words in ipairs({"noperm", "acl failure", "can't run", "unknown .*command"}) do
        if string.find(fault, words) then
            return true
        end
    end
    return false
end

-- Without DEL, the others would leave the key behind.
if is_refusal(try("DEL", key)) then
    return {"DEL"}
end
for _, command in ipairs(ARGV) do
    -- Redis checks the number of arguments, then the permission, and only then their values.
    local words, fault = {command}, try(command)
    while string.find(fault, "wrong number of arg") and #words < 6 do
        table.insert(words, key)
        fault = try(unpack(words))
    end
    if is_refusal(fault) then
        table.insert(refused, command)
    end
end
try("DEL", key)
return refused
