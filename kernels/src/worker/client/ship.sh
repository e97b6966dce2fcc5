# Read by `sh` on the other machine, after lines that set `digest`, `size` and `machine`. It is one
# command, so that the shell has read all of it before the executable follows on the same stream.
{
    folder=${TMPDIR:-/tmp}/graphrun-$(id -u)
    program=$folder/program-$digest
    runs() { "$1" --version >/dev/null 2>&1 </dev/null; }
    mkdir -p -m 700 "$folder"
    # Only from a folder of our own, since others can write to /tmp.
    if [ "$(uname -sm)" = "$machine" ] && [ -O "$folder" ]; then
        if ! runs "$program" && aside=$(mktemp "$program.XXXXXX"); then
            find "$folder" -maxdepth 1 -name 'program-*' -atime +7 -exec rm -f {} +
            echo "graphrun: send"
            head -c "$size" >"$aside" && [ "$(wc -c <"$aside")" -eq "$size" ] &&
                chmod 700 "$aside" && mv -f "$aside" "$program" || { rm -f "$aside"; exit 1; }
        fi
    else
        program=graphrun
    fi
    runs "$program" || program=graphrun
    if ! runs "$program"; then
        echo "this graphrun does not run on $(uname -n) ($(uname -sm)); put one of the same release on the PATH there" >&2
        exit 1
    fi
    echo "graphrun: ready"
    exec "$program" relay
}
