# Draws each ratio to another database as a bar. Tarn's ratios to itself are left out.
$2 !~ /Tarn/ { n++; title[n] = $1 ($2 ~ /own tables/ ? ", to DuckDB's own tables" : ""); ratio[n] = $6; if ($6 > most) most = $6 }

END {
    left = 310; ticks = int(most) + 1; unit = 400 / ticks; bottom = 34 + 24 * n
    printf "<svg xmlns='http://www.w3.org/2000/svg' width='730' height='%d' font-family='sans-serif' font-size='12'>\n", bottom + 24
    print "<rect width='100%' height='100%' fill='white'/>"
    print "<text x='10' y='18' font-weight='bold'>Tarn's speed as a multiple of its peer's</text>"
    for (i = 1; i <= n; i++) {
        y = 10 + 24 * i
        printf "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", left - 8, y + 12, title[i]
        printf "<rect x='%d' y='%d' width='%d' height='16' fill='#4a90b8'/>\n", left, y, ratio[i] * unit
    }
    for (tick = 1; tick <= ticks; tick++) {
        printf "<path d='M%d 28V%d' stroke='gray' stroke-dasharray='3'/>\n", left + tick * unit, bottom
        printf "<text x='%d' y='%d' text-anchor='middle' fill='gray'>%s</text>\n", left + tick * unit, bottom + 14, (tick == 1 ? "1, the peer" : tick)
    }
    print "</svg>"
}
