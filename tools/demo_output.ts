export const step = (text: string) => console.log(`\n%c${text}`, "font-weight: bold");
export const show = (text: string) => console.log(`  ${text}`);
