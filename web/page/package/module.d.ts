// What `cargo xtask web` generates from the crate, for the type checker.

export default function init(): Promise<unknown>;

export class Engine {
  static open(
    backend: string,
    onPanic: (message: string) => void,
    onProgress: (stage: string, done: number, total: number) => void,
  ): Promise<Engine>;
  call(name: string, parameters: unknown[]): Promise<unknown>;
}
