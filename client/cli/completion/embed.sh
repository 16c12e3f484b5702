#!/bin/sh
# Usage: embed.sh NAME FILE [NAME FILE]...  Prints a C header that has each file as a string.
set -eu
while [ $# -gt 0 ]; do
    echo "static const char $1[] ="
    sed 's/[\\"?]/\\&/g; s/.*/    "&\\n"/' "$2"
    echo ';'
    shift 2
done
