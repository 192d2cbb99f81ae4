"""Plots two queries: the busiest frame with its mask, and the fragments' speeds against their sizes.

Usage: sizes.py LAKE FIGURE.png
"""

import sys

import framelake
import matplotlib.pyplot as plt

lake, output = sys.argv[1:]
busiest = "SELECT video, frame FROM frames WHERE mask IS NOT NULL ORDER BY mask_area(mask) DESC LIMIT 1"
frame = framelake.sql(f"SELECT image, mask FROM frames JOIN ({busiest}) AS busiest USING (video, frame)", lake)
fragments = framelake.sql("SELECT diameter_mm, speed_m_s FROM fragments", lake).to_pandas()

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.5), width_ratios=[2, 1], layout="constrained")
left.imshow(framelake.array(frame["image"][0]), cmap="gray")
left.contour(framelake.array(frame["mask"][0]), [0.5], colors="lime", linewidths=0.5)
right.scatter(fragments["diameter_mm"], fragments["speed_m_s"], s=8)
right.set(xlabel="diameter (mm)", ylabel="speed (m/s)", xscale="log")
figure.savefig(output)
print(f"{output}: {len(fragments)} fragments")
