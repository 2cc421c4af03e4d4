"""The simulator's side of upstream's API. The script's side is `libero.libero`, in client/."""
