# Draws each result that has a goal as a bar, with a mark at the goal.
$6 != "-" { n++; title[n] = $1; ratio[n] = $7; goal[n] = $6; if ($7 > most) most = $7 }

END {
    left = 270; unit = 400 / (most > 2 ? most : 2); bottom = 34 + 24 * n
    printf "<svg xmlns='http://www.w3.org/2000/svg' width='730' height='%d' font-family='sans-serif' font-size='12'>\n", bottom + 24
    print "<rect width='100%' height='100%' fill='white'/>"
    print "<text x='10' y='18' font-weight='bold'>Tarn's speed as a multiple of its peer's. A black mark is the goal; an orange bar is short of it.</text>"
    for (i = 1; i <= n; i++) {
        y = 10 + 24 * i
        printf "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", left - 8, y + 12, title[i]
        printf "<rect x='%d' y='%d' width='%d' height='16' fill='%s'/>\n", left, y, ratio[i] * unit, (ratio[i] >= goal[i] ? "#4a90b8" : "#e09a3e")
        printf "<rect x='%d' y='%d' width='2' height='20'/>\n", left + goal[i] * unit - 1, y - 2
        printf "<text x='%d' y='%d'>%.2f</text>\n", left + (ratio[i] > goal[i] ? ratio[i] : goal[i]) * unit + 6, y + 12, ratio[i]
    }
    printf "<path d='M%d 28V%d' stroke='gray' stroke-dasharray='3'/>\n", left + unit, bottom
    printf "<text x='%d' y='%d' text-anchor='middle' fill='gray'>the peer</text>\n</svg>\n", left + unit, bottom + 14
}
