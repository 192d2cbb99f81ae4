#!/bin/sh
# From a simulated film to sizes and speeds, in the folder given. `make demo` runs this.
set -eu
project=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
cd "$1"

show() {
    printf '\n$ framelake %s\n' "$*"
    framelake --device cpu "$@"
}

echo "The demo's film is simulated, and its model is a local-contrast filter, not a trained network."
python "$project/demo/contrast_model.py" .

show simulate shot.cine --dust --structure
show ingest shot.cine --mm-per-px 0.1
show model add contrast contrast.toml
show label mask "segment('contrast', image)"
show import truth shot.masks.csv --format rle-csv
show status
show sql "SELECT round(avg(mask_iou(mask, truth)), 3) AS mean_iou FROM frames WHERE mask_area(truth) > 0"
show sql -f "$project/sql/examples/summary.sql"

printf '\nThe same figures from what was simulated:\n'
framelake sql "SELECT count(*) AS fragments, round(median(diameter_mm), 2) AS median_diameter_mm,
    round(sum(volume_mm3), 1) AS volume_mm3, round(avg(speed_m_s), 1) AS mean_speed_m_s FROM 'shot.fragments.csv'"
printf '\nTo ask more: %s sql --lake %s/lake\n' "$(command -v framelake)" "$PWD"
