import pathlib
import sys

for step in range(1, 6):
    print("loss", "nan" if step > 3 and sys.argv[1] == "2" else 1 / step)
print("top1 71.5")
pathlib.Path("weights.txt").write_text("1 2 3\n")
