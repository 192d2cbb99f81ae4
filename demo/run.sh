#!/bin/sh
# From a simulated film to a report of its sizes and speeds, in the folder given. `make demo` runs this.
set -eu
project=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
cd "$1"

show() {
    printf '\n$ framelake %s\n' "$*"
    framelake --device cpu "$@"
}

echo "The demo's film is simulated, and its model learned from simulated shots alone."

cat > shots.csv <<SHEET
video,mm_per_px,pellet_diameter_mm,pellet_length_mm,shatter_angle_deg
shot,0.1,8,12.6,25
SHEET
show simulate shot.cine --fragments 350 --frames 60 --dust --structure
show ingest shot.cine --sheet shots.csv
show label mask "segment('builtin/fragments', image)"
show import truth shot.masks.csv --format rle-csv
show import circles shot.circles.csv --format circles
show status
show sql "SELECT round(pixel_scores(truth, mask)['iou'], 3) AS iou FROM frames"
show sql -f "$project/sql/examples/summary.sql"

printf '\nThe same figures from what was simulated:\n'
framelake sql "SELECT count(*) AS fragments, round(sum(volume_mm3), 1) AS volume_mm3,
    round(weighted_quantile(diameter_mm, volume_mm3, 0.5), 2) AS volume_d50_mm,
    round(avg(speed_m_s), 1) AS mean_speed_m_s FROM 'shot.fragments.csv'"

show report --output report.html
printf '\nOpen %s/report.html in a browser.\nTo ask more: %s sql --lake %s/lake\n' "$PWD" "$(command -v framelake)" "$PWD"
